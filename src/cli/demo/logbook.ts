/** Logs that the demo's workers write outside Temporal. The demo checks Temporal's history against them. */
import { appendFileSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

export interface ModelRequest {
  pid: number;
  /** Equal for equal requests. */
  digest: string;
}

interface Entries {
  requests: ModelRequest;
  outbox: unknown;
}

/** Synchronous, so that an entry outlives a SIGKILL right after it. */
export function writeEntry<Book extends keyof Entries>(
  folder: string,
  book: Book,
  entry: Entries[Book],
): void {
  appendFileSync(join(folder, `${book}.jsonl`), `${JSON.stringify(entry)}\n`);
}

export function readEntries<Book extends keyof Entries>(folder: string, book: Book): Entries[Book][] {
  const path = join(folder, `${book}.jsonl`);
  const lines = existsSync(path) ? readFileSync(path, 'utf8').split('\n').slice(0, -1) : [];
  return lines.map((line) => JSON.parse(line) as Entries[Book]);
}

/**
 * Returns, for each step in order, the processes that sent its request. A repeated request belongs to the same step.
 */
export function requestsByStep(requests: ModelRequest[]): number[][] {
  const steps = new Map<string, number[]>();
  for (const { digest, pid } of requests) steps.set(digest, [...(steps.get(digest) ?? []), pid]);
  return [...steps.values()];
}
