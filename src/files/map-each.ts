import pLimit from 'p-limit';

const AT_ONCE = 8;

/**
 * Maps a few items at a time. After a failure no more are started. The error is thrown only when the running
 * ones have ended, so that the caller can clean up after them.
 */
export async function mapEach<Item, Result>(
  items: Item[],
  work: (item: Item, index: number) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  const failures: unknown[] = [];
  await pLimit(AT_ONCE).map(items, async (item, index) => {
    try {
      if (failures.length === 0) results[index] = await work(item, index);
    } catch (error) {
      failures.push(error);
    }
  });
  if (failures.length > 0) throw failures[0];
  return results;
}
