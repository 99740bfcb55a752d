import type { Host } from '../../client/caller.js';
import type { Admin } from './api.js';

/** Few hosts are operators, so each operation loads its code on first use. */
export function createAdmin(host: Host): Admin {
  return {
    usage: async (options) => (await import('../../client/admin-usage.js')).adminUsage(host, options),
    erase: async (selector) => (await import('../../client/erase/erase.js')).erase(host, selector),
  };
}
