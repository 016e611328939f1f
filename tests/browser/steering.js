// Starts a run and gets it to its end past each thing that stops it, with no terminal.

import assert from "node:assert/strict";

import {
  announced,
  button,
  confirm,
  goTo,
  link,
  play,
  reached,
  region,
  statusIs,
} from "./browser.js";

await play(async (page) => {
  await page.goto(link);
  await steerARun(page);
  await steerALane(page);
  await manageASchedule(page);

  await goTo(page, "Workers");
  await region(page, "Workers").getByText("alive").waitFor();
  await goTo(page, "History");
  await region(page, "History").getByText("schedule remove nightly").waitFor();
});

async function act(page, verb, fields = {}, confirmation = verb) {
  await button(page, verb).first().click();
  for (const [label, text] of Object.entries(fields)) {
    await page.getByRole("dialog").getByLabel(label).fill(text);
  }
  await confirm(page, confirmation);
}

async function steerARun(page) {
  const dialog = page.getByRole("dialog");
  await button(page, "Start a run").click();
  await dialog.getByLabel("Input").fill("{oops");
  await button(dialog, "Start").click();
  await dialog.getByRole("alert").getByText("The input is not JSON").waitFor();
  await dialog.getByLabel("Input").fill('{"id": 9007199254740993}');
  await dialog.getByLabel("Labels").fill("customer=acme");
  await dialog.getByLabel("Name (optional)", { exact: true }).fill("r");
  await confirm(page, "Start");

  await statusIs(page, "blocked: out-of-fuel");
  await region(page, "Steps")
    .getByRole("listitem", { name: "send (std.http): pending, after think" })
    .waitFor();
  await button(page, "Resume").click();
  assert.equal(await dialog.getByLabel("Fuel").inputValue(), "10000");
  await dialog.getByLabel("Fuel").fill("1001");
  await confirm(page, "Resume");
  await announced(page, "Resumed r. It is");
  await statusIs(page, "blocked: out-of-fuel");
  await act(page, "Resume", { Fuel: "1000000000" });

  await statusIs(page, "failed: error");
  await region(page, "Effects").getByRole("button", { name: /^POST/ }).click();
  assert.match(
    await dialog.getByRole("group", { name: "Answer" }).innerText(),
    /^400.*<i>no<\/i>$/s,
  );
  await page.goBack();
  await dialog.waitFor({ state: "detached" });
  await page.locator("a.row:focus").waitFor();
  await page.goForward();
  await act(page, "Restart");

  await statusIs(page, "waiting: signal");
  await act(page, "Signal", { Payload: '"one\\ntwo"' }, "Send");
  await statusIs(page, "waiting: approval");
  await page.locator("summary", { hasText: "extra" }).click();
  await act(page, "Skip");
  await statusIs(page, "done");
  await region(page, "Output")
    .getByRole("group", { name: "payload" })
    .getByText("one two")
    .waitFor();

  await button(page, "Undo").click();
  await dialog.getByRole("heading", { name: "send/undo" }).waitFor();
  await confirm(page, "Undo");
  await page.getByText("undo done").waitFor();
}

async function steerALane(page) {
  reached("the run is undone");
  await goTo(page, "Lanes");
  await page.getByRole("searchbox").fill("plan/think");
  await page.getByText("Paused for parked").waitFor();
  await page.getByRole("switch", { checked: false }).click();
  await page.getByRole("dialog").getByText("It stays paused for parked.").waitFor();
  await confirm(page, "Resume the lane");
  await act(page, "Lift for parked", {}, "Resume the lane");
  await page.getByText("Paused for parked").waitFor({ state: "detached" });
  await act(page, "Limit", { "Rounds in flight": "3" }, "Set the limit");
  await page.getByText("0 of 3 running").waitFor();
}

async function manageASchedule(page) {
  await goTo(page, "Schedules");
  await act(
    page,
    "Set a schedule",
    { "Name of the schedule": "nightly", When: "@yearly", Input: '{"id": 1}' },
    "Set",
  );
  await act(page, "Pause");
  await act(page, "Run now");
  await page.getByText("Last run").waitFor();
  await act(page, "Resume");
  await act(page, "Remove");
  await page.getByText("No schedules.").waitFor();
}
