// Opens the console for a scenario. tests/e2e/console.rs sets up the runs, and checks the outcome.

import assert from "node:assert/strict";
import { appendFileSync, existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import process from "node:process";

import { chromium } from "playwright-core";

/** How long any event may take: less than the Rust side allows, so that this side says why. */
const PATIENCE_MS = 90_000;

/** The link that the server has printed, with its token. */
export const link = process.argv[2];

/** Tells the Rust side that the scenario has come to a point, by a file in the site's folder. */
export function reached(point) {
  appendFileSync("reached", `${point}\n`);
}

/** Plays a scenario, and fails if the page throws or breaks its content security policy. */
export async function play(scenario) {
  const browser = await chromium.launch({
    executablePath: findChromium(),
    args: ["--disable-gpu", "--disable-quic"],
    timeout: PATIENCE_MS,
  });
  try {
    const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
    page.setDefaultTimeout(PATIENCE_MS);
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("console", (message) => {
      if (/Content Security Policy|Trusted/i.test(message.text())) faults.push(message.text());
    });
    await scenario(page).catch(async (error) => {
      const shown = await page.locator("body").innerText();
      throw new Error(`${faults.join("\n")}\nThe page shows:\n${shown}`, { cause: error });
    });
    assert.deepEqual(faults, []);
  } finally {
    await browser.close();
  }
}

function findChromium() {
  const folders = process.env.PATH.split(delimiter);
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const found = names
    .flatMap((name) => folders.map((folder) => join(folder, name)))
    .find(existsSync);
  return found ?? assert.fail("Chromium is not on PATH; run tests/setup");
}

export const button = (scope, name) => scope.getByRole("button", { name, exact: true });
export const region = (scope, name) => scope.getByRole("region", { name, exact: true });
export const row = (scope, name) =>
  scope.locator("a.row").filter({ hasText: new RegExp(`^${name}`) });

/** Opens a run from the list. */
export async function open(page, name) {
  await row(page, name).click();
  await page.getByRole("heading", { level: 1, name, exact: true }).waitFor();
}

/** Waits until the open run has a status. */
export function statusIs(page, status) {
  return page.locator(".heading").getByText(status, { exact: true }).waitFor();
}

/** Gives a reason in the open dialog, confirms it, and waits until the act has succeeded. */
export async function confirm(page, verb, reason = "") {
  const dialog = page.getByRole("dialog");
  await dialog.getByLabel("Reason").fill(reason);
  await button(dialog, verb).click();
  await page.locator("dialog").waitFor({ state: "detached" });
}

/** Goes to a page, and waits for it: until then, a locator may settle on what is about to be hidden. */
export async function goTo(page, name) {
  await page.getByRole("navigation").getByRole("link", { name }).click();
  await region(page, name).first().waitFor();
  await region(page, "Run").waitFor({ state: "hidden" });
}

/** Waits until the page has told what came of an act. */
export function announced(page, text) {
  return page.getByRole("status").getByText(text).waitFor();
}

export async function tabTo(page, target) {
  await target.waitFor();
  for (let presses = 0; !(await hasFocus(target)); presses++) {
    assert.ok(presses < 60, `Tab never comes to ${target}`);
    await page.keyboard.press("Tab");
  }
}

/** Fails if the page, a pane or a dialog would have to be scrolled sideways. */
export async function assertFits(page) {
  const overflowing = await page
    .locator("html, #top, main > section, dialog")
    .evaluateAll((all) =>
      all.filter((it) => it.scrollWidth > it.clientWidth).map((it) => it.id || it.tagName),
    );
  assert.deepEqual(overflowing, []);
}

export function hasFocus(locator) {
  return locator.evaluate((element) => element.matches(":focus"));
}
