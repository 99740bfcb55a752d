// Each export's name is a stored workflow type. A change to what these workflows do needs `patched()`,
// which must not follow a local activity: see `Run.recordLocal`.
export { archive } from './archive.js';
export { delegation } from './delegation.js';
export { delivery } from './delivery.js';
export { quotaLedger } from './quota/ledger.js';
export { roster } from './roster.js';
