/** What a model puts around an ID or between its groups: spaces, quotes, brackets, emphasis, any dash. */
const DECORATION = /[\s\p{Cf}\p{Pd}\p{Quotation_Mark}`*<>(){}[\]]+/gu;
const GROUPS = /^([\da-f]{8})([\da-f]{4})([\da-f]{4})([\da-f]{4})([\da-f]{12})$/;

/** The canonical UUID that a text spells out in full, whatever its case and decoration. Never a guess. */
export function readDelegationId(sent: string): string | undefined {
  return GROUPS.exec(sent.replace(DECORATION, '').toLowerCase())?.slice(1).join('-');
}
