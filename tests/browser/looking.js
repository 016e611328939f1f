// Looks without acting: at a plugin's markup, with each token, on a phone, and with no server.

import assert from "node:assert/strict";
import process from "node:process";

import { button, hasFocus, link, open, play, reached, region, row, statusIs } from "./browser.js";

const [readToken, markup] = process.argv.slice(3);

await play(async (page) => {
  await showsMarkupAsText(page);
  await pagesThroughOlderRuns(page);
  await fitsAPhone(page);
  await offersNoActToAReader(page);
  await tellsOfALostConnection(page);
});

async function showsMarkupAsText(page) {
  const policy = (await page.goto(link)).headers()["content-security-policy"];
  assert.match(policy, /default-src 'none'.*require-trusted-types-for 'script'/);
  await open(page, "hostile");
  assert.doesNotMatch(page.url(), /token/);

  const step = page.locator("summary", { hasText: "speak" });
  await step.click();
  const places = [
    page.getByRole("group", { name: "Output of speak" }),
    page.getByRole("group", { name: "The input of guarded" }),
    region(page, "Log"),
  ];
  for (const place of places) await place.getByText(`${markup}\\u{202e}`).waitFor();
  assert.equal(await page.locator("main :is(img, script, b)").count(), 0);

  reached("the step is open");
  await region(page, "History").getByText(markup).waitFor();
  assert.ok(await places[0].isVisible(), "an update leaves the step open");
  assert.ok(await hasFocus(step), "an update leaves the focus");
}

async function pagesThroughOlderRuns(page) {
  await button(page, "Show older").waitFor();
  const before = await page.locator("a.row").count();
  await button(page, "Show older").click();
  await button(page, "Show older").waitFor({ state: "detached" });
  assert.deepEqual([before, await page.locator("a.row").count()], [51, 56]);
}

async function fitsAPhone(page) {
  const assertFits = async () => {
    const overflowing = await page
      .locator("html, #top, main > section, dialog")
      .evaluateAll((all) =>
        all.filter((it) => it.scrollWidth > it.clientWidth).map((it) => it.id || it.tagName),
      );
    assert.deepEqual(overflowing, []);
  };
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await background(), light);

  await page.setViewportSize({ width: 340, height: 700 });
  await assertFits();
  await button(page, "Approve").click();
  await page.getByRole("dialog").waitFor();
  await assertFits();
  await page.keyboard.press("Escape");
  await page.getByRole("link", { name: "Lanes" }).click();
  await page.getByRole("switch").first().waitFor();
  await assertFits();
  await page.getByRole("link", { name: "Runs" }).click();
  await row(page, "hostile").waitFor();
  await assertFits();
}

async function offersNoActToAReader(page) {
  await page.goto(link.replace(/token=.*/, "token=wrong"));
  await page.getByText("the token is wrong").waitFor();
  await page.getByLabel("Token").fill(readToken);
  await button(page, "Sign in").click();
  await page.getByText("Read-only").waitFor();

  await open(page, "hostile");
  await statusIs(page, "waiting: approval");
  assert.deepEqual(await region(page, "Run").getByRole("button").allInnerTexts(), []);
  await page.getByRole("link", { name: "Lanes" }).click();
  await region(page, "Lanes").getByText("plan/guarded").waitFor();
  assert.equal(await page.getByRole("switch").count(), 0);
}

async function tellsOfALostConnection(page) {
  const alarm = page.getByRole("alert").getByText("The connection is lost");
  await page.route("**/api/events", (route) => route.abort());
  await page.reload();
  await alarm.waitFor();
  await region(page, "Lanes").getByText("plan/guarded").waitFor();
  await page.unroute("**/api/events");
  await alarm.waitFor({ state: "detached" });

  reached("the server may die");
  await alarm.waitFor();
}
