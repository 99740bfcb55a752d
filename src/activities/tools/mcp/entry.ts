import type { Declaration } from '../../../core/capabilities.js';

export interface StdioAddress {
  command: string;
  args: string[];
  env: Record<string, string>;
  cwd: string;
}

export interface HttpAddress {
  url: string;
  headers: Record<string, string>;
}

type CallSettings = Declaration & { timeoutSeconds?: number };

/** A checked MCP server entry, with its variables filled in. */
export interface McpEntry {
  name: string;
  transport: StdioAddress | HttpAddress;
  /** What holds for all of its tools. */
  declaration: CallSettings;
  byTool: Map<string, CallSettings>;
  trustAnnotations: boolean;
}
