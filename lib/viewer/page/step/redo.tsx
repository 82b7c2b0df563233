import type { VNode } from 'preact'
import type { Row, RunView } from '../../api-types.js'
import { post, runPath } from '../api.js'
import { Form, ModelField, textIn } from '../parts/form.js'
import { go, runLink } from '../route.js'
import { modelName } from '../labels.js'

/** The ways to have a step done again: in this run if it failed, and in a new one in any case. */
export function Redo({ run, row }: { run: RunView; row: Row }): VNode {
  const canRetry = row.status === 'failed' && ['failed', 'crashed', 'interrupted', 'waiting'].includes(run.status)
  const fork = async (data: FormData): Promise<void> => {
    const model = textIn(data, 'model').trim() || undefined
    go(runLink((await post(runPath(run.id, '/fork'), { from: row.id, model })).id))
  }
  return (
    <footer>
      {canRetry && (
        <Form label="Retry" onSubmit={() => post(runPath(run.id, '/resume'), { retry: [row.id] })}>
          <div class="buttons">
            <button>Retry this step</button>
            <small>Resumes the run, and runs this again even if its failure was caught.</small>
          </div>
        </Form>
      )}
      <details class="part">
        <summary>Fork from this step</summary>
        <Form label="Fork" onSubmit={fork}>
          <p class="hint">A new run keeps what had finished before this step, and does the rest again.</p>
          <ModelField of={`${run.id} ${row.id}`} current={run.model && modelName(run.model)} />
          <div class="buttons">
            <button class="primary">Fork</button>
          </div>
        </Form>
      </details>
    </footer>
  )
}
