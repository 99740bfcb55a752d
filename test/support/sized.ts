/** The size of a test that is slow at the product's limits: `full` with `FULL_SIZE=1`, and otherwise `usual`. */
export const sized = <Size>({ usual, full }: { usual: Size; full: Size }): Size =>
  process.env.FULL_SIZE ? full : usual;
