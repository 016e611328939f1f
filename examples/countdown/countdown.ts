import type { Context } from "stepwell";

export async function launch(_input: unknown, { files, sleep }: Context) {
  for (const count of [3, 2, 1]) {
    await files.append("out", "countdown.log", `${count}\n`);
    await sleep(4000);
  }
  await files.append("out", "countdown.log", "liftoff\n");
  return files.readText("out", "countdown.log");
}
