/** Set by `FULL_SIZE=1`. The slowest tests run only then. */
export const IS_FULL_SIZE = Boolean(process.env.FULL_SIZE);

/** The size of a test that is slow at the product's limits. */
export const sized = <Size>({ usual, full }: { usual: Size; full: Size }): Size =>
  IS_FULL_SIZE ? full : usual;
