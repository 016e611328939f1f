// Four people sign in at a provider, and each is offered what their role allows.

import assert from "node:assert/strict";

import { button, confirm, link, play, statusIs } from "./browser.js";

await play(async (page) => {
  const signInAs = async (name) => {
    await page.context().clearCookies();
    await button(page, "Continue with single sign-on").click();
    await page.getByLabel("Who").fill(name);
    await page.keyboard.press("Enter");
  };
  const offered = async (name) => {
    await signInAs(name);
    await statusIs(page, "waiting: approval");
    const counts = ["Approve", "Pause"].map((act) => button(page, act).count());
    return Promise.all(counts);
  };
  const signOut = () => button(page, "Sign out").click();

  await page.goto(`${link}?code=forged&state=forged`);
  await page.getByText("This tab did not ask to sign in.").waitFor();
  await page.goto(`${link}#/runs/r`);
  await signInAs("nobody");
  await page.getByText("nobody@team.test has no role here").waitFor();

  assert.deepEqual(await offered("vic"), [0, 0]);
  assert.equal(page.url(), `${link}#/runs/r`);
  await signOut();

  assert.deepEqual(await offered("olga"), [0, 1]);
  await page.getByText("Only dana@team.test may approve this.").waitFor();
  await signOut();

  assert.deepEqual(await offered("dana"), [1, 0]);
  await button(page, "Approve").click();
  assert.equal(await page.getByLabel("Your name").count(), 0);
  await confirm(page, "Approve");
  await statusIs(page, "done");
});
