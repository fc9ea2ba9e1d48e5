// A module's version, as docs/reference/fingerprints.md defines it. The server computes the same from
// `obagent.structure`, so a program needs this only to know its own version.
import { createHash } from "node:crypto";

export function fingerprint(moduleKey, kind, structure) {
  const text = canonical({ module_key: moduleKey, kind, structure });
  return createHash("sha256").update(text).digest("hex").slice(0, 32);
}

/** RFC 8785, for JSON values. An integer beyond 2^53 - 1 keeps its digits only as a BigInt. */
export function canonical(value) {
  if (Array.isArray(value)) return `[${value.map(canonical).join(",")}]`;
  if (value !== null && typeof value === "object") {
    const members = Object.entries(value)
      .map(([key, item]) => [key.toWellFormed(), item])
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .map(([key, item]) => `${JSON.stringify(key)}:${canonical(item)}`);
    return `{${members.join(",")}}`;
  }
  if (typeof value === "string") return JSON.stringify(value.toWellFormed());
  if (typeof value === "bigint") {
    return Number.isSafeInteger(Number(value)) ? String(value) : `"${value}"`;
  }
  if (typeof value === "number" && !Number.isFinite(value)) return `"${value}"`;
  return JSON.stringify(value);
}
