import { DBOS } from '@dbos-inc/dbos-sdk'

const workflowID = 'bench'

export async function open({ databaseUrl }, work) {
  const one = async (index) => work.receive(index, await DBOS.runStep(() => work.perform(index), { name: 'work' }))

  const sequential = DBOS.registerWorkflow(async function sequential(indexes = work.indexes) {
    for (const index of indexes) await one(index)
  })
  const parallel = DBOS.registerWorkflow(async function parallel() {
    await Promise.all(work.indexes.map(one))
  })

  DBOS.setConfig({
    name: 'bench',
    systemDatabaseUrl: databaseUrl,
    runAdminServer: false,
    enableOTLP: false,
    tracingEnabled: false,
    logLevel: 'error',
  })
  await DBOS.launch()

  return {
    sequential: () => DBOS.withNextWorkflowID(workflowID, sequential),
    parallel: () => DBOS.withNextWorkflowID(workflowID, parallel),
    manyRuns: () => work.inManyRuns(sequential),
    // Launching has already set unfinished workflows going again.
    resume: () => DBOS.retrieveWorkflow(workflowID).getResult(),
    close: () => DBOS.shutdown(),
  }
}
