param location string
param tags object
param insightsId string
param email string
param window string
param lagMinutes int
param retentionHours int

// Tables are grouped where they tend to go wrong together, so that an outage sends one message and not hundreds.
var rules = [
  {
    name: 'failing'
    title: 'A table or a tick is failing'
    severity: 1
    query: loadTextContent('../queries/alert-failing.kql')
    measure: 'Failures'
    operator: 'GreaterThan'
    threshold: 0
    splitBy: ['ErrorCode']
  }
  {
    name: 'lag'
    title: 'A table is far behind its source'
    severity: 2
    query: loadTextContent('../queries/alert-lag.kql')
    measure: 'LagMinutes'
    operator: 'GreaterThan'
    threshold: lagMinutes
    splitBy: ['Source']
  }
  {
    name: 'stalled'
    title: 'A load is making no progress'
    severity: 2
    query: loadTextContent('../queries/alert-stalled.kql')
    measure: 'StalledMinutes'
    operator: 'GreaterThan'
    threshold: lagMinutes
    splitBy: ['Source']
  }
  {
    name: 'differs'
    title: 'A table differs from its source'
    severity: 1
    query: loadTextContent('../queries/alert-differs.kql')
    measure: 'Tables'
    operator: 'GreaterThan'
    threshold: 0
    splitBy: ['Source']
  }
  {
    name: 'retention'
    title: 'The source will soon drop changes that the lake lacks'
    severity: 1
    query: loadTextContent('../queries/alert-retention.kql')
    measure: 'RetentionLeftHours'
    operator: 'LessThan'
    threshold: retentionHours
    splitBy: ['Source']
  }
  {
    name: 'reload'
    title: 'A table was reloaded'
    severity: 3
    query: loadTextContent('../queries/alert-reload.kql')
    measure: 'Tables'
    operator: 'GreaterThan'
    threshold: 0
    splitBy: ['Source', 'Reason']
  }
  {
    name: 'schema'
    title: 'The columns of a table changed'
    severity: 2
    query: loadTextContent('../queries/alert-schema.kql')
    measure: 'Tables'
    operator: 'GreaterThan'
    threshold: 0
    splitBy: ['Source']
  }
  {
    name: 'waiting'
    title: 'A column or a table is waiting for approval'
    severity: 2
    query: loadTextContent('../queries/alert-waiting.kql')
    measure: 'Tables'
    operator: 'GreaterThan'
    threshold: 0
    splitBy: ['Source']
  }
  {
    name: 'quiet'
    title: 'The timer has gone quiet'
    severity: 1
    query: loadTextContent('../queries/alert-quiet.kql')
    measure: 'Ticks'
    operator: 'LessThan'
    threshold: 1
    splitBy: []
  }
  {
    name: 'poison'
    title: 'A queue message was given up on'
    severity: 2
    query: loadTextContent('../queries/alert-poison.kql')
    measure: 'Messages'
    operator: 'GreaterThan'
    threshold: 0
    splitBy: []
  }
]

resource recipients 'Microsoft.Insights/actionGroups@2023-01-01' = {
  name: 'tidemark'
  location: 'global'
  tags: tags
  properties: {
    groupShortName: 'Tidemark'
    enabled: true
    emailReceivers: [{ name: 'operator', emailAddress: email, useCommonAlertSchema: true }]
  }
}

resource alerts 'Microsoft.Insights/scheduledQueryRules@2023-12-01' = [
  for rule in rules: {
    name: 'tidemark-${rule.name}'
    location: location
    tags: tags
    kind: 'LogAlert'
    properties: {
      displayName: 'Tidemark: ${rule.title}'
      enabled: true
      severity: rule.severity
      scopes: [insightsId]
      evaluationFrequency: 'PT15M'
      windowSize: window
      autoMitigate: true
      // A new workspace has no tables to check a query against until its first event arrives.
      skipQueryValidation: true
      criteria: {
        allOf: [
          {
            query: rule.query
            metricMeasureColumn: rule.measure
            timeAggregation: rule.operator == 'LessThan' ? 'Minimum' : 'Maximum'
            operator: rule.operator
            threshold: rule.threshold
            dimensions: map(rule.splitBy, column => { name: column, operator: 'Include', values: ['*'] })
            failingPeriods: { numberOfEvaluationPeriods: 1, minFailingPeriodsToAlert: 1 }
          }
        ]
      }
      actions: { actionGroups: [recipients.id] }
    }
  }
]
