/** What a model puts around an ID or between its groups: spaces, quotes, brackets, emphasis, any dash. */
const DECORATION = /[\s\p{Cf}\p{Pd}\p{Quotation_Mark}`*<>(){}[\]]+/gu;
const GROUPS = /^([\da-f]{8})([\da-f]{4})([\da-f]{4})([\da-f]{4})([\da-f]{12})$/;

/**
 * Returns the canonical form of a complete UUID, whatever its case and decoration. A partial ID is never completed.
 */
export function readDelegationId(sent: string): string | undefined {
  return GROUPS.exec(sent.replace(DECORATION, '').toLowerCase())?.slice(1).join('-');
}
