// Made by `stepwell types plan.toml > stepwell.d.ts`. Run that again when the plan's tools change.

declare module "stepwell" {
  /** What a step gets beside its input. */
  export interface Context {
    /** The run's id. */
    run: string;
    /** The step's path within the run. */
    step: string;
    /** Unique to this step of this run. */
    key: string;
    /** Those that the step lists under `tools`. Each call is a step of its own. */
    tools: Tools;
    /** Waits without holding memory, for as long as you like. */
    sleep(ms: number, options?: Abortable): Promise<void>;
    /** The payload of the oldest signal with this name, or undefined after `timeoutMs`. */
    signal<T = any>(name: string, options?: Abortable & { timeoutMs?: number }): Promise<T | undefined>;
    log: Log & Record<"debug" | "info" | "warn" | "error", Log>;
    /** Paths are relative to the folder of the named grant. A call rejects with an `EffectError`. */
    files: {
      read(grant: string, path: string): Promise<Uint8Array<ArrayBuffer>>;
      readText(grant: string, path: string): Promise<string>;
      entries(grant: string, path?: string): Promise<{ name: string; isDir: boolean; size: number }[]>;
      write(grant: string, path: string, data: Data): Promise<void>;
      append(grant: string, path: string, data: Data): Promise<void>;
      remove(grant: string, path: string): Promise<void>;
    };
    commands: {
      run(
        grant: string,
        args?: string[],
        options?: { stdin?: Data },
      ): Promise<{ status: number; stdout: string; stderr: string }>;
    };
    /** Notes on outside claims that expire, such as a lock. */
    leases: {
      hold(name: string, terms: { forMs: number; renewable?: boolean }): void;
      release(name: string): void;
      /** The renewable ones that have run out. Take them again before relying on them. */
      readonly expired: string[];
    };
  }

  export interface Tools {
    [name: string]: Tool<unknown, any>;
  }

  /** A call rejects with a `ToolError`. */
  export type Tool<Input, Output> = object extends Input
    ? (input?: Input, options?: Abortable) => Promise<Output>
    : (input: Input, options?: Abortable) => Promise<Output>;

  export interface ToolError extends Error {
    tool: string;
    /** `error` if the tool has failed by itself, or else a word such as `denied`. */
    reason: string;
    data?: unknown;
  }

  export interface EffectError extends Error {
    /** Any code but `unreadable` means that the call took no effect. */
    code: string;
  }

  export type Abortable = { signal?: AbortSignal };
  export type Data = string | ArrayBuffer | ArrayBufferView;
  export type Log = (...values: unknown[]) => void;
}
