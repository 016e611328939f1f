// A `stepwell serve` that belongs to this process, and drains once that has ended.

import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import type { Socket } from "node:net";
import { join, resolve as absolute } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

import { ServerError } from "./errors.js";

export interface PrivateServer {
  url: string;
  token: string;
  /** That of its store, unless that is a database. */
  folder?: string;
  close(): Promise<void>;
}

export function startServer(plans: string, store?: string): Promise<PrivateServer> {
  const token = randomBytes(32).toString("hex");
  store ||= process.env.STEPWELL_STORE || defaultStore(plans);
  const folder = store.includes("://") ? undefined : absolute(store);
  const flags = ["--private", "--listen=127.0.0.1:0", `--plans=${plans}`];
  const child = spawn(findBinary(), ["serve", ...flags], {
    // Other users can read a command line, and a database's URL may hold a password.
    env: { ...process.env, STEPWELL_TOKEN: token, STEPWELL_STORE: store },
    // Ctrl-C is for this process to handle.
    detached: true,
  });
  const handles = [child, ...([child.stdin, child.stdout, child.stderr] as Socket[])];
  const ended = new Promise<void>((resolve) => child.on("close", () => resolve()));
  const close = () => {
    handles.forEach((handle) => handle.ref());
    child.stdin.end();
    return ended;
  };

  return new Promise((resolve, reject) => {
    let log = "";
    const keep = (text: string) => (log += text);
    child.stderr.setEncoding("utf8").on("data", keep);
    child.on("error", (cause) => {
      const advice = "install a package that holds it, or set STEPWELL_BINARY";
      reject(new ServerError(`cannot start stepwell (${cause.message}); ${advice}`, { cause }));
    });
    void ended.then(() => reject(new ServerError(log.trim())));
    createInterface(child.stdout).once("line", (url) => {
      child.stderr.off("data", keep).resume();
      // So that a program which never closes its client still ends.
      handles.forEach((handle) => handle.unref());
      resolve({ url, token, folder, close });
    });
  });
}

/** It holds inputs and outputs, which are not for a repository. */
function defaultStore(plans: string): string {
  const store = join(plans, ".stepwell");
  try {
    mkdirSync(store, 0o700);
    writeFileSync(join(store, ".gitignore"), "*\n");
  } catch {
    // The server explains a folder that is missing, or cannot be written to.
  }
  return store;
}

/** The package's own comes before one on the `PATH`, which may be of another version. */
function findBinary(): string {
  const own = fileURLToPath(new URL("../bin/stepwell", import.meta.url));
  return process.env.STEPWELL_BINARY || (existsSync(own) ? own : "stepwell");
}
