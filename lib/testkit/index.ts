export { assertReplays } from './replay.js'
export { assertResumable } from './resumable.js'
export { scriptedModel, type ScriptedTurn } from './scripted-model.js'
export { testFlow, type TestOptions, type TestResult } from './test-flow.js'
