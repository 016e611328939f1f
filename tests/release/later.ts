import type { Context } from "stepwell";

const CENTURY_MS = 100 * 365 * 24 * 3600_000;

function* counter() {
  for (let count = 1; ; count++) yield count;
}

/** Waits with a generator, a closure, a timer, a signal and a tool call all open. */
export async function wait(_input: unknown, { tools, sleep, signal }: Context) {
  const counts = counter();
  const post = (what: string) =>
    fetch("http://api.grant/later/script", {
      method: "POST",
      body: `${what} ${counts.next().value}`,
    });
  await post("before");
  await sleep(0);
  const noted = tools.note({ body: "noted" });
  const word = await Promise.race([signal("go"), sleep(CENTURY_MS)]);
  await noted;
  await post(word);
}
