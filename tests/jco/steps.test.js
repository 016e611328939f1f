import assert from "node:assert/strict";
import { test } from "node:test";

import { greet } from "./steps.js";

test("each guest is greeted in a round of their own", () => {
  let written = "";
  const append = (grant, path, data) => (written += new TextDecoder().decode(data));
  const round = { imports: { files: { append } }, input: { names: ["Ada", "Grace"], gap_ms: 5 } };
  const endings = [undefined, 1, 2].map((state) => greet.run({ ...round, state }));
  assert.deepEqual(endings, [{ again: 1, afterMs: 5 }, { again: 2, afterMs: 5 }, { done: 2 }]);
  assert.equal(written, "Hello, Ada!\nHello, Grace!\n");
});
