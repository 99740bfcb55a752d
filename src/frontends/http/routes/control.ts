import type { Api } from '../admit.js';
import { idParameter, json, jsonBody, operation } from '../operation.js';

const responses = { 200: json('Delegation', 'The current state of the delegation.') };

const cancelBody = jsonBody('CancelRequest');
const cancel = operation({
  method: 'post',
  path: '/v1/delegations/{id}/cancel',
  operationId: 'cancel',
  summary: 'Stop a delegation and its descendants',
  request: { params: idParameter, body: cancelBody.documented },
  responses,
  errors: [404],
});

const steerBody = jsonBody('SteerRequest');
const steer = operation({
  method: 'post',
  path: '/v1/delegations/{id}/steer',
  operationId: 'steer',
  summary: 'Add a message that the worker agent sees at its next step',
  request: { params: idParameter, body: steerBody.documented },
  responses,
  errors: [404, 409],
});

export function addControl(api: Api): void {
  api.openapi(cancel, async (context) => {
    // The body has no fields. It is read so that an unknown field is an error, as on every other route.
    await cancelBody.read(context);
    return context.json(await context.var.chat.cancel(context.req.param('id')));
  });

  api.openapi(steer, async (context) => {
    const { message, ...options } = await steerBody.read(context);
    return context.json(await context.var.chat.steer(context.req.param('id'), message, options));
  });
}
