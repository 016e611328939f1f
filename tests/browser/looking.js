// Looks without acting: at a plugin's markup, with each token, on a phone, and with no server.

import assert from "node:assert/strict";
import process from "node:process";

import {
  assertFits,
  button,
  goTo,
  hasFocus,
  link,
  open,
  play,
  reached,
  region,
  row,
  statusIs,
} from "./browser.js";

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
  await goTo(page, "Inbox");
  await region(page, "Inbox").getByText(`${markup}\\u{202e}`).waitFor();
  await page.getByRole("link", { name: "hostile" }).click();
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
  assert.deepEqual([before, await page.locator("a.row").count()], [50, 56]);
}

async function fitsAPhone(page) {
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await background(), light);

  await page.setViewportSize({ width: 340, height: 700 });
  await assertFits(page);
  await button(page, "Approve").click();
  await page.getByRole("dialog").waitFor();
  await assertFits(page);
  await page.keyboard.press("Escape");
  await goTo(page, "Lanes");
  const { width, height } = await page.getByRole("switch").first().boundingBox();
  assert.ok(width >= 44 && height >= 44, "a finger can hit a switch");
  await assertFits(page);
  for (const name of ["Inbox", "Schedules", "Workers", "History"]) {
    await goTo(page, name);
    await region(page, name).getByText("Loading…").waitFor({ state: "detached" });
    await assertFits(page);
  }
  await goTo(page, "Runs");
  await row(page, "filler").first().waitFor();
  await assertFits(page);
}

async function offersNoActToAReader(page) {
  await page.goto(link.replace(/token=.*/, "token=wrong"));
  await page.getByText("makes up a new one each time it starts").waitFor();
  await page.getByLabel("Token").fill(readToken);
  await button(page, "Sign in").click();
  await page.getByText("Read-only").waitFor();

  await page.getByRole("searchbox").fill("hostile");
  assert.equal(await button(page, "Start a run").count(), 0);
  await open(page, "hostile");
  await statusIs(page, "waiting: approval");
  assert.deepEqual(await region(page, "Run").getByRole("button").allInnerTexts(), []);
  await goTo(page, "Inbox");
  await region(page, "Waiting for approval").waitFor();
  assert.equal(await page.getByRole("checkbox").count(), 0);
  await goTo(page, "Lanes");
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

  reached("the server may freeze");
  await alarm.waitFor();
}
