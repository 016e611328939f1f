/** The imports of wit/plugin.wit. */
declare module "stepwell:plugin/*";

/** What a step is given in each round. */
interface Round {
  /** Has `http`, `files`, `commands`, `leases` and `host`. A plain `fetch` works too. */
  imports: any;
  /** An integer that a number cannot hold exactly is a BigInt, here and in what follows. */
  input: any;
  /** What the round before has saved. */
  state?: any;
  /** The signal that ended the wait. */
  signal?: { name: string; payload: any };
  /** For each tool call, its output or an Error. */
  results?: any[];
}

/** How a round ends. To fail, throw an error; one whose `retry` is true has the round tried again. */
type Ending = { done: unknown } | Again;

interface Again {
  /** The state for the next round. */
  again: unknown;
  /** A sleep, or with `signals` their timeout. */
  afterMs?: number;
  signals?: string[];
  /** A round that makes calls waits for nothing else. */
  calls?: { tool: string; input: unknown }[];
}

interface Step {
  summary: string;
  /** The JSON Schema of its input. */
  schema: object;
  run(round: Round): Ending | Promise<Ending>;
}
