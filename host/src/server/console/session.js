// Who is signed in, and what they may do. The server has the last word on each act.

/** @import { Permission, Session } from "./shapes.d.ts" */

/** @type {Session | undefined} */
export let session;

/** @param {Session | undefined} known */
export function keepSession(known) {
  session = known;
}

/** @param {Permission} permission */
export function may(permission) {
  return session?.may.includes(permission) ?? false;
}

/** @param {string[] | undefined} approvers Those that the plan names, if any. */
export function isAmong(approvers) {
  return !approvers || approvers.includes(session?.name ?? "");
}
