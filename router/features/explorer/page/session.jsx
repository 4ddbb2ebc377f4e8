// Gives each tab a run of its own, in place of GraphiQL's one for the whole page.
//
// A run is `{ id, kind, state, response, plan, trace, events }`. `kind` is that of its operation, and `state` is
// 'running', 'ended' or 'stopped'.
import { useHistoryActions } from '@graphiql/plugin-history';
import { EditorContext, ExecutionContext, useAutoCompleteLeafs, useEditorContext, useSchemaStore } from '@graphiql/react';
import { getOperationAST, parse } from 'graphql';
import { useEffect, useMemo, useState } from 'react';
import { failure, parseJson, runOperation, runSubscription } from './requests.js';

// Over HTTP/1.1 a browser opens six connections to a server, and each subscription holds one.
const MAX_SUBSCRIPTIONS = performance.getEntriesByType('navigation')[0]?.nextHopProtocol === 'http/1.1' ? 4 : Infinity;

let runCount = 0;

function parseObject(text, name) {
  let value;
  try {
    value = text.trim() ? parseJson(text) : {};
  } catch ({ message }) {
    throw new Error(`The ${name} are not valid JSON: ${message}`);
  }
  if (typeof value !== 'object' || value === null || Array.isArray(value)) throw new Error(`The ${name} must be a JSON object.`);
  return value;
}

/** GraphiQL's own syntax tree, and the name that it has chosen, lag behind the text. */
function findOperation(query, chosenName) {
  try {
    const document = parse(query);
    return getOperationAST(document) ?? getOperationAST(document, chosenName);
  } catch {
    return null;
  }
}

function useRuns(tabs, showsPlans) {
  const [runs, setRuns] = useState({});
  const isRunning = (run) => run.state === 'running';

  useEffect(() => {
    const closed = Object.keys(runs).filter((id) => !tabs.some((tab) => tab.id === id));
    for (const id of closed) runs[id].controller.abort();
    if (closed.length > 0) setRuns((all) => Object.fromEntries(Object.entries(all).filter(([id]) => !closed.includes(id))));
  }, [runs, tabs]);

  async function start(tabId, { query, variables, headers }, operation) {
    const controller = new AbortController();
    const { signal } = controller;
    const run = { id: ++runCount, kind: operation?.operation, state: 'running', events: 0, controller, followsPlan: Boolean(runs[tabId]?.plan) };
    const update = (change) => setRuns((all) => (all[tabId]?.id === run.id ? { ...all, [tabId]: { ...all[tabId], ...change } } : all));
    setRuns((all) => ({ ...all, [tabId]: run }));
    try {
      const params = { query, variables: parseObject(variables, 'variables'), operationName: operation?.name?.value };
      const job = { params, headers: parseObject(headers, 'headers'), signal, showsPlans };
      const isSubscription = ({ kind }) => kind === 'subscription';
      if (isSubscription(run) && Object.values(runs).filter(isRunning).filter(isSubscription).length >= MAX_SUBSCRIPTIONS) {
        throw new Error(`${MAX_SUBSCRIPTIONS} subscriptions are running, and the browser has no connection to spare. Stop one of them first.`);
      }
      await (isSubscription(run) ? runSubscription : runOperation)(job, update);
    } catch (error) {
      // That is how `fetch` tells of a lost connection.
      if (!signal.aborted) update({ response: failure(error instanceof TypeError ? `The request failed: ${error.message}` : error.message) });
    }
    update({ state: signal.aborted ? 'stopped' : 'ended' });
  }

  return { runs, start, runsIn: (tab) => tab.id in runs && isRunning(runs[tab.id]) };
}

/** `children(run)` is given the run of the tab in front. */
export function Session({ showsPlans, children }) {
  const editors = useEditorContext({ nonNull: true });
  const { tabs, activeTabIndex, queryEditor, variableEditor, headerEditor, responseEditor } = editors;
  const { fetchError } = useSchemaStore();
  const { addToHistory } = useHistoryActions();
  const completeLeafs = useAutoCompleteLeafs();
  const { runs, start, runsIn } = useRuns(tabs, showsPlans);
  const tab = tabs[activeTabIndex];
  const run = runs[tab.id];

  const response = run?.response;
  const text = useMemo(() => (response ? JSON.stringify(response, null, 2) : ''), [response]);
  useEffect(() => {
    if (responseEditor && responseEditor.getValue() !== text) responseEditor.setValue(text);
  }, [responseEditor, text, tabs, activeTabIndex, fetchError]); // GraphiQL writes to that editor as the last three change

  // Undo must not bring in another tab's text.
  useEffect(() => {
    for (const editor of [queryEditor, variableEditor, headerEditor]) editor?.clearHistory();
  }, [tab.id, queryEditor, variableEditor, headerEditor]);

  // GraphiQL notes an edit only a moment later, when another tab may be in front.
  const noteEdits = () => {
    const texts = { query: queryEditor.getValue(), variables: variableEditor.getValue(), headers: headerEditor.getValue() };
    const operation = findOperation(texts.query, queryEditor.operationName);
    editors.updateActiveTabValues(texts);
    editors.setOperationName(operation?.name?.value ?? null);
    return { texts, operation };
  };

  const execution = {
    isFetching: runsIn(tab) && run.kind !== 'subscription' && !response,
    isSubscribed: runsIn(tab),
    operationName: null,
    run() {
      if (runsIn(tab)) return run.controller.abort();
      completeLeafs();
      const { texts, operation } = noteEdits();
      addToHistory({ ...texts, operationName: operation?.name?.value });
      return start(tab.id, texts, operation);
    },
    // GraphiQL also calls this for a click on a tab.
    stop: () => window.event?.target.closest('.graphiql-tab') || run?.controller.abort(),
  };

  const ownEditors = {
    ...editors,
    tabs: tabs.map((each) => (runsIn(each) ? { ...each, title: `● ${each.title}` } : each)),
    addTab() {
      noteEdits();
      editors.addTab();
    },
    changeTab(index) {
      noteEdits();
      editors.changeTab(index);
    },
    // GraphiQL would leave the tab in front whichever is closed.
    closeTab(index) {
      noteEdits();
      editors.closeTab(index);
      editors.changeTab(index > activeTabIndex ? activeTabIndex : Math.max(activeTabIndex - 1, 0));
    },
    moveTab: (order) => editors.moveTab(order.map(({ id }) => tabs.find((each) => each.id === id))),
  };

  return (
    <EditorContext.Provider value={ownEditors}>
      <ExecutionContext.Provider value={execution}>{children(run)}</ExecutionContext.Provider>
    </EditorContext.Provider>
  );
}
