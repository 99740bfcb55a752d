/** The longest prefix of `items` whose sizes add up to at most `limit`. */
export function takeWithin<Item>(items: Item[], limit: number, sizeOf: (item: Item) => number): Item[] {
  let total = 0;
  const firstOver = items.findIndex((item) => (total += sizeOf(item)) > limit);
  return firstOver === -1 ? [...items] : items.slice(0, firstOver);
}
