// Finds where taking types out would change what the rest means.

export interface Token {
  start: number;
  end: number;
  isType: boolean;
}

const DECLARATIONS = /^(abstract|declare|export|function|interface|module|namespace|type)$/;
const VALUES = /^(class|const|enum|function|let|var)$/;

/** What to put in place of some tokens, by their indexes. Throws where nothing would help. */
export function repairs(code: string, tokens: Token[]): Map<number, string> {
  const text = (at: number): string =>
    tokens[at] ? code.slice(tokens[at].start, tokens[at].end) : "";
  const hasBreak = (from: number, to: number): boolean =>
    code.slice(tokens[from]?.end, tokens[to].start).includes("\n");
  const refuse = (at: number, message: string): never => {
    const lines = code.slice(0, tokens[at].start).split("\n");
    const loc = { line: lines.length, column: lines[lines.length - 1].length + 1 };
    throw Object.assign(new SyntaxError(message), { loc });
  };

  /** A namespace counts as a type, whatever is in it. */
  function refuseNamespaces(first: number, end: number): void {
    let [depth, namespace] = [0, -1];
    for (let at = first; at < end; at++) {
      depth += Number(text(at) === "{" || text(at) === "${") - Number(text(at) === "}");
      const isNamed = /^(module|namespace)$/.test(text(at)) && /^[.{]$/.test(text(at + 2));
      if (depth === 0 && isNamed && text(at - 1) !== "declare") namespace = at;
      else if (depth === 0 && text(at) === "}") namespace = -1;
      else if (namespace >= 0 && VALUES.test(text(at)) && !/^(declare|<)$/.test(text(at - 1))) {
        refuse(
          namespace,
          "a namespace with values is not supported; use an object or a file of its own",
        );
      }
    }
  }

  const found = new Map<number, string>();
  for (let first = 0, end; first < tokens.length; first = end + 1) {
    for (end = first; tokens[end]?.isType;) end++;
    if (end === first) continue;
    refuseNamespaces(first, end);
    const before = text(first - 1);
    if (hasBreak(first - 1, first)) {
      // Without the declaration, the line after it would continue the one before.
      const isBetween = DECLARATIONS.test(text(first)) && !/^[,;{]?$/.test(before);
      if (isBetween && /^[-+*/(`[]/.test(text(end))) found.set(first, ";");
    } else if (text(first) === "<" && hasBreak(first - 1, end)) {
      // A line must not end after these words.
      if (before === "return" || before === "throw") found.set(first, "0,");
      if (before === "async" || before === "yield")
        refuse(first, `write what follows \`${before}\` on one line, up to its \`>\``);
    }
  }
  return found;
}
