import { CAPPED_CHECKS, mostAtOnce } from './check.js';
import { FAULTS } from './faults.js';
import { QUOTAS } from './story.js';

export function printCapped(evidence, violations) {
  const line = (count, what) => console.log(`${String(count).padStart(6)}  ${what}`);
  console.log(`\nThe tenant with maxRunning ${QUOTAS.maxRunning}`);
  line(mostAtOnce(evidence), 'running at most, as counted at the provider');
  line(evidence.roots.filter(({ status }) => status === 'completed').length, 'completed');
  line(evidence.continued, 'times the ledger continued as new');
  console.log('\nFaults');
  for (const { name } of FAULTS) line(evidence.faults.filter((fault) => fault === name).length, name);
  console.log('\nViolations');
  for (const name of Object.keys(CAPPED_CHECKS)) {
    line(violations.filter(({ check }) => check === name).length, name);
  }
  for (const { check, detail } of violations.slice(0, 20)) console.log(`${check}: ${detail}`);
}
