import { proxyActivities } from '@temporalio/workflow';

const { nothing, hang } = proxyActivities({ startToCloseTimeout: '10 minutes' });

export async function floor({ hold }) {
  if (hold) await hang();
  for (let step = 0; step < 5; step++) await nothing();
  return 'Done.';
}
