// Clears an inbox on a phone, with acts on many items at once.

import assert from "node:assert/strict";

import { announced, assertFits, button, confirm, goTo, link, play, region } from "./browser.js";

await play(async (page) => {
  const dialog = page.getByRole("dialog");
  const [doubts, approvals, stopped] = ["Writes in doubt", "Waiting for approval", "Stopped"].map(
    (name) => region(page, name),
  );
  await page.setViewportSize({ width: 360, height: 740 });
  await page.goto(link);
  await goTo(page, "Inbox");

  await doubts.getByLabel("Select all").first().check();
  await doubts.getByLabel("Select lost-2").uncheck();
  await assertFits(page);
  await button(doubts, "Resolve 2").click();
  const preview = await dialog.getByRole("group", { name: "Request" }).allInnerTexts();
  assert.deepEqual(
    preview.map((text) => text.split("\n").at(-1)),
    ["lost 1", "lost 0"],
  );
  await assertFits(page);
  await dialog.getByLabel("send it again").check();
  await dialog.getByLabel("Go on with the runs").check();
  await confirm(page, "Resolve");
  await announced(page, "Resolved all 2.");
  await doubts.getByText("1 item").waitFor();

  await approvals.getByLabel("Select held-0").check();
  await button(approvals, "Approve 1").click();
  const held = dialog.getByRole("group", { name: "Request" });
  assert.match(await held.innerText(), /<b>x{5000}<\/b>$/, "all of a long body is shown, as text");
  await page.keyboard.press("Enter");
  await announced(page, "Approved.");
  await approvals.getByText("1 item").waitFor();
  await approvals.getByLabel("Select held-1").check();
  await button(approvals, "Deny 1").click();
  await confirm(page, "Deny");

  await stopped.getByText("2 items").waitFor();
  await stopped.getByLabel("Select all").first().check();
  await button(stopped, "Cancel 2").click();
  await dialog.getByText("held-1").waitFor();
  await confirm(page, "Cancel the runs");
  await stopped.waitFor({ state: "detached" });
});
