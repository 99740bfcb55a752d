/**
 * What PDF.js uses to extract text and Node 20 lacks. Only a PDF process loads this. The version of unpdf is
 * pinned, because a later one may use more.
 */
type Test = (item: unknown) => boolean;

function addMissing(target: object, members: Record<string, unknown>): void {
  for (const [name, value] of Object.entries(members)) {
    if (!(name in target)) Object.defineProperty(target, name, { value, writable: true, configurable: true });
  }
}

export function addPolyfills(): void {
  const prototype = Object.getPrototypeOf(Object.getPrototypeOf([].values())) as object;
  addMissing(globalThis, { Iterator: { prototype } });
  addMissing(prototype, {
    find(this: Iterable<unknown>, test: Test) {
      return [...this].find(test);
    },
    some(this: Iterable<unknown>, test: Test) {
      return [...this].some(test);
    },
  });
  addMissing(ArrayBuffer.prototype, {
    // PDF.js only ever shortens a buffer with this.
    transferToFixedLength(this: ArrayBuffer, length: number) {
      return this.slice(0, length);
    },
  });
}
