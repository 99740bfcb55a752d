/** What a host does with a result and with a request, whether it comes through the library or a webhook. */

/** `report` logs a call, and resolves when it may go on. */
export function handlersFor(chatOf, report) {
  return {
    onResult({ delivery_id, metadata: { order }, delegation: { delegation_id, result, cost_usd } }) {
      return report({ kind: 'delivery', order, delivery_id, delegation_id, result, cost_usd });
    },

    /** It answers a question, denies a second charge, and approves a first one. */
    async onRequest({ request: { request_id, question, args_json }, metadata, delegation }) {
      const { order = metadata.order, again } = JSON.parse(args_json);
      const kind = question ? 'question' : again ? 'denial' : 'approval';
      await report({ kind, order, request_id });
      const [chat, id, by] = [chatOf(order), delegation.delegation_id, 'chaos'];
      if (question) await chat.answer(id, request_id, `answer-${request_id}`, { by });
      else if (again) await chat.deny(id, request_id, { by, reason: `denial-${request_id}` });
      else await chat.approve(id, request_id, { by });
    },
  };
}
