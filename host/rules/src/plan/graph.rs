//! The order of steps.

use super::StepPlan;

/// For each step, the positions of the steps that need it.
pub fn dependents(steps: &[StepPlan]) -> Vec<Vec<usize>> {
    let mut dependents = vec![Vec::new(); steps.len()];
    for (position, step) in steps.iter().enumerate() {
        for &need in &step.needs {
            dependents[need].push(position);
        }
    }
    dependents
}

/// Steps that each need the next, where the last needs the first.
pub(crate) fn find_cycle(steps: &[StepPlan]) -> Option<Vec<usize>> {
    let dependents = dependents(steps);
    let mut unmet: Vec<usize> = steps.iter().map(|step| step.needs.len()).collect();
    let mut ready: Vec<usize> = (0..steps.len()).filter(|&step| unmet[step] == 0).collect();
    while let Some(step) = ready.pop() {
        for &dependent in &dependents[step] {
            unmet[dependent] -= 1;
            if unmet[dependent] == 0 {
                ready.push(dependent);
            }
        }
    }

    // Every step that is left needs another that is left, so a walk among them must loop.
    let mut step = unmet.iter().position(|&count| count > 0)?;
    let mut walk = Vec::new();
    let mut place_in_walk = vec![None; steps.len()];
    loop {
        if let Some(start) = place_in_walk[step].replace(walk.len()) {
            return Some(walk.split_off(start));
        }
        walk.push(step);
        step = *steps[step].needs.iter().find(|&&need| unmet[need] > 0)?;
    }
}
