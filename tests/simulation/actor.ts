// The plugin `actor` as a script, for parts with no tools and no lease. Where it ignores errors, it
// makes its requests together.

import type { Context } from "stepwell";

interface Part {
  rounds: number;
  calls: string[];
  on_error: string;
  listens: boolean;
  wait_ms: number;
}

export async function act(part: Part, { run, step, files, commands, signal, sleep }: Context) {
  const diary = { wrote: [] as string[], heard: [] as number[] };

  async function perform(grant: string, body: string): Promise<string> {
    if (grant === "file") return files.append(grant, "log", body).then(() => "");
    if (grant === "command") {
      const { status, stdout } = await commands.run(grant, [], { stdin: body });
      return status === 0 ? stdout : Promise.reject(new Error(`exit ${status}`));
    }
    // A GET has no body here, so the target reads that from the query.
    const response = await (grant === "read"
      ? fetch(`http://read.grant/?body=${encodeURIComponent(body)}`)
      : fetch(`http://${grant}.grant/`, { method: "POST", body }));
    return response.ok ? response.text() : Promise.reject(new Error(`${response.status}`));
  }

  let last = "";
  for (let round = 0; ; round++) {
    const call = async (grant: string, index: number): Promise<void> => {
      const label = `${run} ${step} ${round} ${index}`;
      const body = `${label}||${Date.now()} ${Math.random()} ${diary.heard} ${last}`;
      const send = (): Promise<string> => perform(grant, body);
      try {
        last = await (part.on_error === "repeat" ? send().catch(send) : send());
        if (grant !== "read") diary.wrote.push(label);
      } catch (error) {
        if (part.on_error !== "ignore") throw Object.assign(error as Error, { retry: true });
        last = String(error);
      }
    };
    if (part.on_error === "ignore") await Promise.all(part.calls.map(call));
    else for (const [index, grant] of part.calls.entries()) await call(grant, index);

    if (round + 1 >= part.rounds) return diary;
    if (part.listens) {
      const payload = await signal<number>("go", { timeoutMs: part.wait_ms || undefined });
      if (payload !== undefined) diary.heard.push(payload);
    } else {
      await sleep(part.wait_ms);
    }
  }
}

/** A `confirm`, which asks the target for a write by its key. */
export async function look({ key }: { key: string }, { run, step }: Context) {
  const body = encodeURIComponent(`${run} ${step} 0 0||${key}`);
  const response = await fetch(`http://lookup.grant/?body=${body}`);
  if (!response.ok) throw new Error(`${response.status}`);
  return { happened: (await response.text()) === "true" };
}

/** A notification. */
export async function tell(event: object, { run, step }: Context) {
  const body = `${run} ${step} 0 0||${JSON.stringify(event)}`;
  const response = await fetch("http://chat.grant/", { method: "POST", body });
  if (!response.ok) throw new Error(`${response.status}`);
}
