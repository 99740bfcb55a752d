import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import type { Command } from 'commander';
import { InvalidArgumentError, Option } from 'commander';
import { DelegateError } from '../../core/errors.js';
import type { Scope } from '../../core/scope.js';
import { LOOPBACK } from '../../server/ports.js';
import { interruption, reportError, whenAborted } from '../exit.js';
import type { ConfigFlag, ScopeFlags, TemporalFlags } from '../flags.js';
import { addOptions, configOption, filled, port, repeated, temporalOptions } from '../flags.js';
import { note } from '../output/terminal.js';

const DEFAULT_PORT = 8377;

interface McpFlags extends Partial<ScopeFlags>, TemporalFlags, ConfigFlag {
  trustedHost?: boolean;
  workspace?: string;
  http?: boolean;
  host?: string;
  port?: number;
  token?: string;
  allowHost?: string[];
}

export function addMcp(program: Command): void {
  const command = program
    .command('mcp')
    .description('serve the delegate tool over MCP, on standard input and output or over HTTP')
    .option('--trusted-host', 'the host reads no untrusted content, so its calls are not tainted')
    .option(
      '--workspace <folder>',
      'share files from there, and collect outputs into its .delegations/',
      folder,
    )
    .addOption(configOption());
  // No defaults here: over HTTP, a part that has no flag comes from the request.
  const scope = [
    new Option('--tenant <id>', 'the tenant (default: "default")'),
    new Option('--agent <id>', 'the calling agent (default: "default")'),
    new Option('--chat <id>', 'the chat; over HTTP, the Delegate-Chat header can give it instead'),
  ].map((option) => option.argParser(filled).helpGroup('Scope:'));
  const http = [
    new Option('--http', 'serve streamable HTTP at /mcp'),
    new Option('--host <address>', `where to listen (default: ${LOOPBACK})`).argParser(filled),
    new Option('--port <port>', `0 for any free one (default: ${DEFAULT_PORT})`).argParser(port),
    new Option('--token <token>', 'the bearer token (default: DELEGATE_MCP_TOKEN, which ps does not show)'),
    new Option('--allow-host <name>', 'a name that Host and Origin may hold; may be repeated').argParser(
      repeated,
    ),
  ].map((option) => option.helpGroup('HTTP:'));
  addOptions(command, [...scope, ...http, ...temporalOptions()]).action(mcp);
}

async function mcp(flags: McpFlags, command: Command): Promise<void> {
  if (process.env.DELEGATE_INSIDE_WORKER) {
    throw new DelegateError(
      'invalid_argument',
      'A worker cannot use `delegate mcp` as one of its MCP servers: that would escape the limits on nesting. List `delegates` in the agent instead.',
    );
  }
  const token = (flags.token ?? process.env.DELEGATE_MCP_TOKEN ?? '').trim();
  const fault = usageFault(flags, token);
  if (fault !== undefined) command.error(`error: ${fault}`);

  const { withSession } = await import('../session.js');
  const { createMcpServer } = await import('../../frontends/mcp/server.js');
  const { tenant: tenantId, agent: agentId, chat: chatId, trustedHost = false, workspace } = flags;

  await withSession(flags, { worker: true, store: workspace !== undefined }, async ({ delegates }) => {
    const serverFor = (scope: Scope) =>
      createMcpServer(delegates.scope(scope), { trustedHost, workspace, logError: reportError });
    const interrupted = whenAborted(interruption());
    if (!flags.http) {
      const { serveOverStdio } = await import('../../frontends/mcp/stdio.js');
      const scope = { tenantId: tenantId ?? 'default', agentId: agentId ?? 'default', chatId };
      await Promise.race([serveOverStdio(() => serverFor(scope), reportError), interrupted]);
      return;
    }
    const { serveOverHttp } = await import('../../frontends/mcp/http.js');
    const endpoint = await serveOverHttp(serverFor, {
      host: flags.host ?? LOOPBACK,
      port: flags.port ?? DEFAULT_PORT,
      token,
      hostnames: flags.allowHost ?? [],
      pinned: { tenantId, agentId, chatId },
      onError: reportError,
    });
    note(`Serving MCP at ${endpoint.url}`);
    await interrupted;
    await endpoint.close();
  });
}

function usageFault(flags: McpFlags, token: string): string | undefined {
  if (flags.http) {
    if (token === '') return '--http needs a bearer token. Set DELEGATE_MCP_TOKEN, or give --token.';
    return /^[!-~]+$/.test(token)
      ? undefined
      : 'The token must be printable ASCII with no spaces, to fit a header.';
  }
  if ((flags.host ?? flags.port ?? flags.token ?? flags.allowHost) !== undefined) {
    return '--host, --port, --token and --allow-host need --http.';
  }
  return flags.chat === undefined
    ? '--chat is required: it names the chat whose delegations this host sees.'
    : undefined;
}

function folder(value: string): string {
  if (statSync(filled(value), { throwIfNoEntry: false })?.isDirectory()) return resolve(value);
  throw new InvalidArgumentError('There is no such folder.');
}
