import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response';
import { z } from 'zod';
import { listOptionsSchema, parseArgument } from '../../../client/arguments.js';
import type { Api } from '../admit.js';
import { idParameter, json, noQuery, numeric, operation } from '../operation.js';
import { sendOutput } from '../send-output.js';

const MAX_WAIT_SECONDS = 3600;

const list = operation({
  method: 'get',
  path: '/v1/delegations',
  operationId: 'list',
  summary: "List the chat's delegations: unfinished first, then the most recently finished",
  request: {
    query: z.strictObject({
      limit: numeric(listOptionsSchema.shape.limit.unwrap()).describe(
        '20 by default. More than 100 gives 100.',
      ),
      cursor: z.string().optional().describe('The next_cursor of the page before.'),
      status: listOptionsSchema.shape.status,
    }),
  },
  responses: { 200: json('ListPage', 'One page.') },
});

const get = operation({
  method: 'get',
  path: '/v1/delegations/{id}',
  operationId: 'get',
  summary: 'Get a delegation, or wait for it',
  request: {
    params: idParameter,
    query: z.strictObject({
      wait: numeric(z.number().min(0).max(MAX_WAIT_SECONDS)).describe(
        'Seconds to wait for it to end or to have an open request. A timeout is not an error.',
      ),
    }),
  },
  responses: { 200: json('Delegation', 'The current state of the delegation.') },
  errors: [404],
});

const record = operation({
  method: 'get',
  path: '/v1/delegations/{id}/record',
  operationId: 'record',
  summary: 'Get what the worker agent saw, spent, was allowed and was denied',
  request: { params: idParameter },
  responses: { 200: json('DelegateRecord', 'The record.') },
  errors: [404],
});

const transcript = operation({
  method: 'get',
  path: '/v1/delegations/{id}/transcript',
  operationId: 'transcript',
  summary: 'Get every message that the worker agent was shown or wrote',
  request: { params: idParameter },
  responses: { 200: json('Transcript', 'The messages, in order.') },
  errors: [404],
});

const diff = operation({
  method: 'get',
  path: '/v1/delegations/{id}/diff',
  operationId: 'diff',
  summary: 'Get the change against the files that were shared',
  request: { params: idParameter },
  responses: {
    200: {
      description: 'A patch for git apply. It is empty if nothing changed.',
      content: { 'text/plain': { schema: { type: 'string' } } },
    },
  },
  errors: [404, 413],
});

const output = operation({
  method: 'get',
  path: '/v1/delegations/{id}/outputs/{path}',
  operationId: 'output',
  summary: 'Download one output file',
  request: {
    params: idParameter.extend({
      path: z.string().describe('As outputs lists it, percent-encoded. A slash may be sent as / or as %2F.'),
    }),
  },
  responses: {
    200: {
      description: "The file's bytes.",
      content: { 'application/octet-stream': { schema: { type: 'string', format: 'binary' } } },
    },
  },
  errors: [404],
});

export function addReads(api: Api): void {
  api.openapi(list, async (context) => {
    const { delegations, next_cursor } = await context.var.chat.list(context.req.valid('query'));
    return context.json({ delegations, next_cursor });
  });

  api.openapi(get, async (context) => {
    const { chat, signal } = context.var;
    const [{ id }, { wait }] = [context.req.valid('param'), context.req.valid('query')];
    const [waited] = wait ? await chat.wait([id], { timeoutSeconds: wait, signal }) : [];
    return context.json(waited ?? (await chat.get(id)));
  });

  api.openapi(record, async (context) =>
    context.json(await context.var.chat.record(context.req.param('id'))),
  );

  api.openapi(transcript, async (context) =>
    context.json(await context.var.chat.transcript(context.req.param('id'))),
  );

  api.openapi(diff, async (context) => context.text(await context.var.chat.diff(context.req.param('id'))));

  // OpenAPI cannot say that a parameter may hold slashes, so the router gets a pattern of its own.
  api.openAPIRegistry.registerPath(output);
  api.get('/v1/delegations/:id/outputs/:path{.+}', async (context) => {
    parseArgument('query', noQuery, context.req.query());
    const { id, path } = context.req.param();
    await sendOutput(context.env.outgoing, await context.var.chat.openOutput(id, path));
    return RESPONSE_ALREADY_SENT;
  });
}
