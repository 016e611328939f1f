// Finds runs among 100,000, looks at a run of 10,000 steps, and sees pruned runs go.

import assert from "node:assert/strict";

import { button, link, open, play, reached, region, row, tabTo } from "./browser.js";

await play(async (page) => {
  const counted = (text) => page.getByRole("heading", { name: text, exact: true }).waitFor();
  await page.goto(link);
  await counted("100,002 runs");

  await page.keyboard.press("/");
  await page.keyboard.type("COPY-1234");
  await counted("11 runs");
  await page.keyboard.type("%");
  await page.getByText("No run fits these filters.").waitFor();
  await page.getByRole("searchbox").clear();

  await page.getByText("Label and time").click();
  await page.getByLabel("Until").fill("2001-01-01T00:00");
  await counted("100,000 runs");
  await page.getByLabel("Until").clear();
  await page.getByLabel("Label", { exact: true }).fill("size=large");
  await page.getByLabel("Plan").selectOption("long");
  await counted("1 run");
  await page.reload();
  await counted("1 run");
  assert.equal(await page.getByLabel("Plan").inputValue(), "long");

  await tabTo(page, row(page, "long"));
  await page.keyboard.press("Enter");
  await region(page, "Steps").getByText("Steps 9,901 to 10,000 of 10,000.").waitFor();
  await button(page, "Earlier steps").click();
  await region(page, "Steps")
    .getByRole("listitem", { name: /^s9800 / })
    .waitFor();
  await button(region(page, "Timeline"), "Show all").click();
  await page.locator("summary .step").getByText("s0", { exact: true }).waitFor();

  await page.goto(link.replace(/#.*/, "#/runs?search=original"));
  await open(page, "original");
  reached("the run may be pruned");
  await row(page, "original").waitFor({ state: "detached" });
  await region(page, "Run").getByText("there is no run").waitFor();
  assert.equal(await region(page, "Timeline").count(), 0);
});
