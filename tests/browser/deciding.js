// Approves a step by keyboard alone, denies another, and resolves a write that is in doubt.

import assert from "node:assert/strict";
import process from "node:process";

import {
  button,
  confirm,
  hasFocus,
  link,
  open,
  play,
  reached,
  region,
  row,
  statusIs,
} from "./browser.js";

const [inputHash] = process.argv.slice(3);

async function tabTo(page, target) {
  await target.waitFor();
  for (let presses = 0; !(await hasFocus(target)); presses++) {
    assert.ok(presses < 40, `Tab never comes to ${target}`);
    await page.keyboard.press("Tab");
  }
}

await play(async (page) => {
  const dialog = page.getByRole("dialog");
  const needy = region(page, "Needs a person");
  await page.goto(link);
  for (const name of ["wanted", "unwanted", "doubtful"]) await row(needy, name).waitFor();

  await page.keyboard.press("/");
  await page.keyboard.type("wanted");
  await row(page, "doubtful").waitFor({ state: "detached" });
  await tabTo(page, row(needy, "wanted"));
  await page.keyboard.press("Enter");
  await tabTo(page, button(page, "Approve"));
  await page.keyboard.press("Enter");
  const input = await dialog.getByRole("group", { name: "Input" }).innerText();
  assert.match(input, /"sleep_ms": 9007199254740993/, "a long number keeps its digits");

  // The run changes while a reason is half typed.
  await tabTo(page, dialog.getByLabel("Reason"));
  await page.keyboard.type("looks ");
  reached("the dialog is open");
  await page.getByText("signal meanwhile").waitFor();
  await page.keyboard.type("right");
  const [approval] = await Promise.all([
    page.waitForRequest("**/approve"),
    page.keyboard.press("Enter"),
  ]);
  assert.equal(approval.postDataJSON().input_hash, inputHash);
  await statusIs(page, "done");
  await row(region(page, "Other runs"), "wanted").waitFor();
  await page.locator("#run:focus").waitFor();

  await page.getByRole("searchbox").clear();
  await open(page, "unwanted");
  await button(page, "Deny").click();
  await confirm(page, "Deny", "too risky");
  await statusIs(page, "failed: denied");

  await page.getByLabel("Status").selectOption("Blocked");
  await row(page, "unwanted").waitFor({ state: "detached" });
  await open(page, "doubtful");
  await statusIs(page, "blocked: in-doubt");
  await button(page, "Resolve").click();
  assert.equal(await dialog.getByRole("radio", { checked: true }).count(), 0, "nothing is assumed");
  await dialog.getByLabel("It happened").check();
  await dialog.getByLabel("Status").fill("201");
  await dialog.getByLabel("Body of the answer").fill("created");
  await confirm(page, "Resolve", "it is there");
  await region(page, "Nothing is in doubt any more").waitFor();
  await button(page, "Resume").click();
  await confirm(page, "Resume");
  await statusIs(page, "done");
  await row(page, "doubtful").waitFor({ state: "detached" });
});
