// The worker's side: one agent, whose one tool needs a person's approval.
export default {
  agents: [
    {
      name: 'clerk',
      description: 'Handles refunds.',
      instructions: 'Refund what the customer asks for. If you do not know the order or the amount, ask.',
      tools: ['refund'],
    },
  ],
  tools: {
    refund: {
      description: 'Pays an order back to the customer.',
      inputSchema: {
        type: 'object',
        properties: { order: { type: 'string' }, euros: { type: 'number' } },
        required: ['order', 'euros'],
      },
      capabilities: ['mutate-external'],
      requiresApproval: true,
      execute: async ({ order, euros }) => `Paid back ${euros} euros for order ${order}.`,
    },
  },
};
