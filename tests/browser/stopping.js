// Pauses a run in the middle of a write, switches its lane off and on, and cancels another run.

import assert from "node:assert/strict";

import { button, confirm, goTo, link, open, play, reached, region, statusIs } from "./browser.js";

await play(async (page) => {
  const dialog = page.getByRole("dialog");

  const laneSwitch = (checked) => page.getByRole("switch", { name: "plan/main", checked });
  await page.goto(link);

  await open(page, "busy");
  await statusIs(page, "running");
  await button(page, "Pause").click();
  await dialog.getByLabel("Budget").fill("soon");
  await button(dialog, "Pause").click();
  await dialog.getByRole("alert").waitFor();
  await dialog.getByLabel("Budget").fill("10m");
  await dialog.getByLabel("Your name").fill("on-call");
  const pausing = confirm(page, "Pause", "too many writes");
  await statusIs(page, "pausing");
  reached("the run is draining");
  await pausing;
  await statusIs(page, "paused");
  await region(page, "Last pause").getByRole("img", { name: "of a budget of 10 min" }).waitFor();
  await region(page, "History").getByText("too many writes").waitFor();

  await goTo(page, "Lanes");
  await laneSwitch(true).click();
  await confirm(page, "Pause the lane", "hold everything");
  await laneSwitch(false).waitFor();

  await goTo(page, "Runs");
  await open(page, "busy");
  await button(page, "Resume").click();
  await confirm(page, "Resume");
  await statusIs(page, "waiting: lane");
  await page.getByRole("link", { name: "plan/main" }).click();
  await laneSwitch(false).click();
  await confirm(page, "Resume the lane");
  await laneSwitch(true).waitFor();

  await goTo(page, "Runs");
  await open(page, "busy");
  await statusIs(page, "done");
  for (const mark of [".round.good", ".write"]) {
    await page.locator(`.track ${mark}`).nth(1).waitFor();
  }

  await open(page, "idle");
  await button(page, "Cancel").click();
  const preview = await dialog.getByRole("group", { name: "What already happened" }).innerText();
  assert.match(preview, /1 write sent.*POST http:\S+\/x/s);
  await confirm(page, "Cancel the run", "not wanted");
  await statusIs(page, "cancelled");
});
