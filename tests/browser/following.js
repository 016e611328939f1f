// Keeps a step and a dialog open while an agent goes through 120 turns.

import { button, link, open, play, reached, region } from "./browser.js";

await play(async (page) => {
  const timeline = region(page, "Timeline");
  await page.goto(link);
  await open(page, "r");
  await timeline.locator("summary", { hasText: "first/0.0" }).click();
  await button(page, "Cancel").click();
  await page.getByRole("dialog").getByText("1 write sent").waitFor();
  reached("the dialog is open");
  await page.getByRole("dialog").getByText("120 writes sent").waitFor();
  await page.keyboard.press("Escape");

  await page
    .locator(".heading")
    .getByText(/meter model: [1-9]/)
    .waitFor();
  await timeline.getByRole("heading", { name: "first, turn 120" }).waitFor();
  await timeline.getByRole("group", { name: "Output of first/0.0" }).waitFor();
  await timeline.locator("summary .step").getByText("first", { exact: true }).waitFor();
});
