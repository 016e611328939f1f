// Run by tests/e2e/clients.rs, in a folder with the plans. LOSSY_URL loses each first answer.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { ServerError, connect } from "../../clients/typescript/lib/client.js";

// It is never closed, and the process must end all the same.
const client = await connect();
const url = process.env.LOSSY_URL;

async function all(runs) {
  const found = [];
  for await (const run of runs) found.push(run);
  return found;
}

test("a run is steered to its result", async () => {
  const name = "a/b ?#%é";
  const run = await client.start("plan", { id: 7 }, { name });
  assert.equal((await client.start("plan", { id: 7 }, { name })).id, run.id);
  await assert.rejects(client.result(run, { timeoutMs: 50 }), { name: "TimeoutError" });

  assert.equal((await client.pause(name, { reason: "a look" })).status, "paused");
  await assert.rejects(client.result(run), /is paused/);
  await client.resume(run);
  await client.signal(run, "go", [1, "two"]);
  assert.equal((await client.wait(run, { needsPerson: true })).waits_for, "approval");
  await client.approve(run, { path: "ask" });
  assert.deepEqual(await client.result(run), { input: { id: 7 }, payload: [1, "two"] });
});

test("a run without a result says why", async () => {
  const [denied, cancelled] = [await client.start("plan"), await client.start("plan")];
  await client.signal(denied, "go");
  await client.wait(denied, { needsPerson: true });
  await client.deny(denied, { path: "ask", reason: "not today" });
  const error = await client.result(denied).catch((error) => error);
  assert.match(`${error}`, /^RunStoppedError: .* is failed: denied/);
  assert.equal(error.run.id, denied.id);
  assert.match(`${execSync(error.message.split("done: ")[1])}`, /not today/);
  await client.cancel(cancelled);
  assert.equal((await client.show(cancelled)).status, "cancelled");
});

test("a list has every page, and an output any size", async () => {
  const [numbers, labels, runs] = [[...Array(201).keys()], { batch: "a,b" }, []];
  for (const number of numbers) runs.push(await client.start("echo", number, { labels }));
  for (const number of numbers) assert.equal(await client.result(runs[number]), number);
  const listed = await all(client.list({ status: ["done", "failed"], plan: "echo", labels }));
  assert.deepEqual(
    listed.map((run) => run.output),
    numbers.reverse(),
  );
  assert.deepEqual(await all(client.list({ status: "blocked" })), []);
  assert.equal(await client.run("echo", "x".repeat(100_000)), "x".repeat(100_000));
});

test("no id is rounded", async () => {
  assert.deepEqual(await client.run("echo", [2n, 1.5, 6.02e23]), [2, 1.5, 6.02e23]);
  const sent = [2n ** 70n + 1n];
  if (JSON.rawJSON) assert.deepEqual(await client.run("echo", sent), sent);
  else await assert.rejects(client.run("echo", sent), /use Node 22/);
});

test("a refusal has its status and its cause", async () => {
  await assert.rejects(client.start("ecko"), { status: 404, message: /did you mean `echo`/ });
});

test("the store is kept out of git", () => {
  assert.equal(readFileSync(".stepwell/.gitignore", "utf8"), "*\n");
});

test("more runs can be waited for than the server holds waits", async () => {
  process.env.STEPWELL_CAP_API_CONNECTIONS = "8";
  const crowded = await connect({ store: "crowded" });
  assert.equal((await Promise.all([...Array(7)].map(() => crowded.run("nap")))).length, 7);
  await crowded.close();
});

test("a server that cannot start says why, and one that has closed gives no answer", async () => {
  await assert.rejects(connect({ plans: "missing" }), /cannot read the folder missing/);
  const closed = await connect({ store: "other" });
  await closed.close();
  await assert.rejects(closed.show("any"), /no answer/);
  process.env.STEPWELL_BINARY = "./missing";
  await assert.rejects(connect(), /set STEPWELL_BINARY/);
});

test("a lost answer starts no second run, and queues no second signal", async () => {
  const lossy = await connect({ url, token: "full\n" });
  const run = await lossy.start("plan");
  await lossy.pause(run);
  assert.deepEqual((await lossy.signal(run, "other")).queued_signals, ["other"]);
  assert.equal((await all(lossy.list())).length, 1);
  await assert.rejects(lossy.resume(run), ServerError);
});

test("a token is needed", async () => {
  await assert.rejects(connect({ url }), /needs a token/);
  await assert.rejects(connect("plans"), /give `{ plans }`/);
  await assert.rejects((await connect({ url, token: "wrong" })).show("any"), /the token is wrong/);
});
