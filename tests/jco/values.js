// Between JSON and JavaScript's values.

/** Text that `JSON.parse` may get wrong: many digits, an exponent, or the escape of a surrogate. */
const DELICATE = /\d{16}|\de\+?\d|\\ud[89a-f]/i;
/** Spelling out a larger exponent would take more fuel than it can be worth. */
const LARGEST_EXPONENT = 4000;

/**
 * Makes an integer that a number cannot hold exactly a BigInt, and half a surrogate pair U+FFFD.
 *
 * @param {string} text
 */
export function fromJson(text) {
  return JSON.parse(text, DELICATE.test(text) ? revive : undefined);
}

/**
 * @param {string} _
 * @param {any} value
 * @param {{ source?: string }} [context]
 */
function revive(_, value, { source = "" } = {}) {
  if (typeof value === "string") return value.toWellFormed();
  if (typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER) {
    return integerOf(source) ?? value;
  }
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key.toWellFormed(), item]));
}

/** @param {string} number */
function integerOf(number) {
  const [mantissa, exponent = "0"] = number.split(/e/i);
  const [whole, fraction = ""] = mantissa.split(".");
  const [digits, shift] = [BigInt(whole + fraction), Number(exponent) - fraction.length];
  if (Math.abs(shift) > LARGEST_EXPONENT) return undefined;
  const scale = 10n ** BigInt(Math.abs(shift));
  if (shift >= 0) return digits * scale;
  return digits % scale === 0n ? digits / scale : undefined;
}

/**
 * Fails for an infinity or NaN, which `JSON.stringify` would turn into null.
 *
 * @param {unknown} value
 */
export function toJson(value) {
  return JSON.stringify(value ?? null, (_, item) => {
    if (typeof item === "number" && !Number.isFinite(item)) throw new Error(`JSON cannot hold ${item}`);
    return typeof item === "bigint" ? /** @type {any} */ (JSON).rawJSON(String(item)) : item;
  });
}
