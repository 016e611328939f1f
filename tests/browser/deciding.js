// Approves a step by keyboard alone, denies another, and resolves a write that is in doubt.

import assert from "node:assert/strict";
import process from "node:process";

import {
  button,
  confirm,
  link,
  open,
  play,
  reached,
  region,
  row,
  statusIs,
  tabTo,
} from "./browser.js";

const [inputHash] = process.argv.slice(3);

await play(async (page) => {
  const dialog = page.getByRole("dialog");

  await page.goto(link);
  await page.getByRole("link", { name: "3 runs need a person" }).waitFor();

  await page.keyboard.press("/");
  await page.keyboard.type("wanted");
  await row(page, "doubtful").waitFor({ state: "detached" });
  await tabTo(page, row(page, "wanted"));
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
  await row(page, "wanted").getByText("done").waitFor();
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
  assert.equal(await button(page, "Resume").count(), 0, "it would only block again");
  await button(page, "Resolve").click();
  assert.equal(await dialog.getByRole("radio", { checked: true }).count(), 0, "nothing is assumed");
  assert.match(
    await dialog.getByRole("group", { name: "Request" }).innerText(),
    /^POST .*doubtful$/s,
  );
  await dialog.getByLabel("It did not: fail it").check();
  await confirm(page, "Resolve");
  await button(page, "Correct").click();
  await dialog.getByLabel("It happened").check();
  await dialog.getByText("With an empty body").waitFor();
  await dialog.getByLabel("Status").fill("201");
  await dialog.getByLabel("Body of the answer").fill("created");
  await dialog.getByText("With an empty body").waitFor({ state: "hidden" });
  await confirm(page, "Correct", "it is there");
  await region(page, "Nothing is in doubt any more").waitFor();
  await button(page, "Resume").click();
  await confirm(page, "Resume");
  await statusIs(page, "done");
  await row(page, "doubtful").waitFor({ state: "detached" });
});
