import { z } from 'zod';
import type { Api } from '../admit.js';
import { idParameter, json, type JsonBody, jsonBody, operation } from '../operation.js';

function route<Verb extends string>(verb: Verb, summary: string, body: JsonBody<unknown>) {
  return operation({
    method: 'post',
    path: `/v1/delegations/{id}/requests/{request_id}/${verb}`,
    operationId: verb,
    summary,
    description: 'The first answer wins. Repeating it is harmless, and a different one gets 409.',
    request: { params: idParameter.extend({ request_id: z.string() }), body: body.documented },
    responses: { 200: json('Delegation', 'The answer is durable.') },
    errors: [404, 409],
  });
}

export function addRequests(api: Api): void {
  const approval = jsonBody('ApproveRequest');
  api.openapi(route('approve', 'Let the call of an open request run, once', approval), async (context) => {
    const { id, request_id } = context.req.valid('param');
    return context.json(await context.var.chat.approve(id, request_id, await approval.read(context)));
  });

  const denial = jsonBody('DenyRequest');
  api.openapi(route('deny', 'Refuse an approval or a question', denial), async (context) => {
    const { id, request_id } = context.req.valid('param');
    return context.json(await context.var.chat.deny(id, request_id, await denial.read(context)));
  });

  const answer = jsonBody('AnswerRequest');
  api.openapi(route('answer', "Answer a worker agent's question", answer), async (context) => {
    const { id, request_id } = context.req.valid('param');
    const { text, ...options } = await answer.read(context);
    return context.json(await context.var.chat.answer(id, request_id, text, options));
  });
}
