// Reads an agent's conversation, while its code waits for an approval and after that.

import assert from "node:assert/strict";
import process from "node:process";

import { link, open, play, reached, region } from "./browser.js";

const [markup] = process.argv.slice(3);

await play(async (page) => {
  await page.goto(link);
  await open(page, "r");
  const transcript = region(page, "Transcript");
  await transcript.getByText("first/0.0/0.0").waitFor();
  await transcript.getByRole("heading", { name: /Turn 1.*20 tokens in, 10 out/ }).waitFor();
  await region(page, "Timeline").getByRole("heading", { name: "first, turn 1" }).waitFor();
  reached("the call is shown as waiting");
  await transcript.getByText(markup, { exact: true }).waitFor();
  assert.equal(await page.locator("main :is(img, script, b)").count(), 0);
  await page.setViewportSize({ width: 360, height: 700 });
  assert.ok(await transcript.evaluate((it) => it.scrollWidth <= it.clientWidth));
});
