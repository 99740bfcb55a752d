/** Whether `value` is a whole multiple of `step`, reading both as the decimals that JSON writes for them. */
export function isMultipleOf(value: number, step: number): boolean {
  const [a, b] = [toDecimal(value), toDecimal(step)];
  const exponent = Math.min(a.exponent, b.exponent);
  const scaled = (decimal: typeof a) => decimal.digits * 10n ** BigInt(decimal.exponent - exponent);
  return scaled(a) % scaled(b) === 0n;
}

/** The number as `digits` times ten to the `exponent`. */
function toDecimal(value: number): { digits: bigint; exponent: number } {
  const [mantissa = '', exponent = ''] = value.toExponential().split('e');
  const [whole = '', fraction = ''] = mantissa.split('.');
  return { digits: BigInt(whole + fraction), exponent: Number(exponent) - fraction.length };
}
