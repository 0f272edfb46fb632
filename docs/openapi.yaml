openapi: 3.1.0
info:
  title: Tidemark
  version: 0.1.0
  description: |
    Shows and steers the tables that a Tidemark function app keeps in step. Every request for data needs a key.
    A host key allows everything, and the key of the `read` function allows every GET.

    A POST takes a JSON body of at most 16,384 bytes. Unknown fields and parameters are refused.
    An unknown path gets 404 and a wrong method gets 405, each as a `Problem`.
  license: { name: MIT, identifier: MIT }
servers:
  - url: https://{app}.azurewebsites.net/api
    variables:
      app: { default: tidemark, description: The function app's name }
security:
  - keyInHeader: []
  - keyInQuery: []

paths:
  /page:
    get:
      operationId: page
      summary: The status page
      description: It needs no key, because it holds no data. It asks for one, and sends that with its own requests.
      security: []
      responses:
        "200":
          description: One document, with no outside assets.
          content:
            text/html:
              schema: { type: string }

  /access:
    post:
      operationId: access
      summary: Whether this key may make changes
      description: It changes nothing. A key that only reads gets 401, as for every POST.
      responses:
        "200":
          description: It may.
          content:
            application/json:
              schema:
                type: object
                required: [mayChange]
                additionalProperties: false
                properties:
                  mayChange: { const: true }
        "401": { $ref: "#/components/responses/NoKey" }

  /status:
    get:
      operationId: status
      summary: Each table's state, lag, retention left, load progress and last error
      description: Reads the lake alone, so it also answers while the source is down.
      parameters:
        - name: table
          in: query
          description: A name, or a pattern with `*`. Every table unless given.
          schema: { $ref: "#/components/schemas/TableName" }
      responses:
        "200":
          description: The tables, by name.
          content:
            application/json:
              schema:
                type: object
                required: [tables, errors, syncPoints]
                additionalProperties: false
                properties:
                  tables: { type: array, items: { $ref: "#/components/schemas/TableStatus" } }
                  errors:
                    type: array
                    description: The sources that the last sync could not read at all, even if the lake has no table yet.
                    items:
                      type: object
                      required: [source, at, error]
                      additionalProperties: false
                      properties:
                        source: { type: string }
                        at: { type: string, format: date-time }
                        error: { $ref: "#/components/schemas/Error" }
                  syncPoints:
                    type: array
                    description: The newest of each source and mode.
                    items:
                      type: object
                      required: [source, mode, at, sequence, tables]
                      additionalProperties: false
                      properties:
                        source: { type: string }
                        mode: { type: string }
                        at: { type: string, format: date-time }
                        sequence: { type: integer }
                        tables: { type: integer, description: How many tables are in it. }
                        notify: { $ref: "#/components/schemas/TableStatus/properties/notify" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/NoKey" }
        "404": { $ref: "#/components/responses/NotFound" }
        5XX: { $ref: "#/components/responses/Failure" }

  /differences:
    post:
      operationId: differences
      summary: A table's last verification, with its sample keys
      description: It changes nothing. It is a POST because the keys are row values, which a key that only reads is not shown.
      requestBody: { $ref: "#/components/requestBodies/Table" }
      responses:
        "200":
          description: Without `verification` if the table has had none.
          content:
            application/json:
              schema:
                oneOf:
                  - $ref: "#/components/schemas/Differences"
                  - type: object
                    description: For a pattern.
                    required: [tables]
                    additionalProperties: false
                    properties:
                      tables:
                        type: array
                        items:
                          oneOf:
                            - $ref: "#/components/schemas/Differences"
                            - $ref: "#/components/schemas/Refused"
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/NoKey" }
        "404": { $ref: "#/components/responses/NotFound" }
        "413": { $ref: "#/components/responses/TooLarge" }
        5XX: { $ref: "#/components/responses/Failure" }

  /plan:
    get:
      operationId: plan
      summary: What the next sync would do
      description: Asks the source, and changes nothing.
      parameters:
        - name: table
          in: query
          description: A name, or a pattern with `*`. Every table unless given.
          schema: { $ref: "#/components/schemas/TableName" }
      responses:
        "200":
          description: The tables, by name.
          content:
            application/json:
              schema:
                type: object
                required: [tables]
                additionalProperties: false
                properties:
                  tables: { type: array, items: { $ref: "#/components/schemas/TablePlan" } }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/NoKey" }
        "404": { $ref: "#/components/responses/NotFound" }
        5XX: { $ref: "#/components/responses/Failure" }

  /approve:
    post:
      operationId: approve
      summary: Let what is waiting for consent go ahead
      description: The name may be a pattern. The next sync does the work. Look at `/plan` first.
      requestBody:
        required: true
        content:
          application/json:
            example: { table: dbo.Customer }
            schema:
              type: object
              required: [table]
              additionalProperties: false
              properties:
                table: { $ref: "#/components/schemas/TableName" }
                only:
                  type: array
                  items: { type: string }
                  description: The `message` of each thing to approve. Whatever else has come up goes on waiting.
      responses:
        "200":
          description: The tables that were waiting, and for what.
          content:
            application/json:
              schema:
                type: object
                required: [tables]
                additionalProperties: false
                properties:
                  tables:
                    type: array
                    items:
                      type: object
                      required: [table, approved]
                      additionalProperties: false
                      properties:
                        table: { type: string }
                        approved: { $ref: "#/components/schemas/Waiting" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/NoKey" }
        "404": { $ref: "#/components/responses/NotFound" }
        "413": { $ref: "#/components/responses/TooLarge" }
        5XX: { $ref: "#/components/responses/Failure" }

  /history:
    get:
      operationId: history
      summary: A table's runs, newest first
      parameters:
        - name: table
          in: query
          required: true
          schema: { $ref: "#/components/schemas/TableName" }
        - name: limit
          in: query
          schema: { type: integer, minimum: 1, maximum: 200, default: 50 }
        - name: before
          in: query
          description: Only runs with a lower `sequence`.
          schema: { type: integer, minimum: 1, maximum: 9007199254740991 }
      responses:
        "200":
          description: One page of runs.
          content:
            application/json:
              schema:
                oneOf:
                  - $ref: "#/components/schemas/RunPage"
                  - type: object
                    description: For a pattern.
                    required: [tables]
                    additionalProperties: false
                    properties:
                      tables:
                        type: array
                        items:
                          oneOf:
                            - $ref: "#/components/schemas/RunPage"
                            - $ref: "#/components/schemas/Refused"
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/NoKey" }
        "404": { $ref: "#/components/responses/NotFound" }
        5XX: { $ref: "#/components/responses/Failure" }

  /sync:
    post:
      operationId: sync
      summary: Sync now, whatever `every` and `heavyWork` say
      requestBody: { $ref: "#/components/requestBodies/Table" }
      responses:
        "200": { $ref: "#/components/responses/Jobs" }
        "202": { $ref: "#/components/responses/Accepted" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/NoKey" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "413": { $ref: "#/components/responses/TooLarge" }
        5XX: { $ref: "#/components/responses/Failure" }

  /replay:
    post:
      operationId: replay
      summary: Pull changes again, take a new snapshot, or remake the Delta table
      requestBody:
        required: true
        content:
          application/json:
            example: { table: dbo.Customer, reload: true }
            schema:
              type: object
              required: [table]
              oneOf:
                - required: [fromVersion]
                - { required: [reload], properties: { reload: { const: true } } }
                - { required: [rebuild], properties: { rebuild: { const: true } } }
              additionalProperties: false
              properties:
                table: { $ref: "#/components/schemas/TableName" }
                fromVersion:
                  anyOf:
                    - { type: string, minLength: 1, maxLength: 64 }
                    - { type: integer, minimum: 0, maximum: 9007199254740991 }
                  description: Pull the changes after this version again. Send a larger number as text, to keep its digits.
                reload: { type: boolean, description: Take a new snapshot. }
                rebuild: { type: boolean, description: Remake the Delta table from the lake alone. }
      responses:
        "200": { $ref: "#/components/responses/Jobs" }
        "202": { $ref: "#/components/responses/Accepted" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/NoKey" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "413": { $ref: "#/components/responses/TooLarge" }
        5XX: { $ref: "#/components/responses/Failure" }

  /erase:
    post:
      operationId: erase
      summary: Forget the past of some keys, everywhere in the lake
      description: >-
        It cannot be undone. What the source holds for the keys now stays. The erasure is recorded before the answer,
        with digests in the place of the keys, and the job's result is its receipt. The body may have up to 1 MB.
      requestBody:
        required: true
        content:
          application/json:
            example: { table: dbo.Customer, keys: [{ Id: 42 }] }
            schema:
              type: object
              required: [table, keys]
              additionalProperties: false
              properties:
                table: { $ref: "#/components/schemas/TableName" }
                keys:
                  description: Each has a value for every column of the key. Give all but small whole numbers as text.
                  type: array
                  minItems: 1
                  maxItems: 10000
                  items:
                    type: object
                    propertyNames: { type: string }
                    additionalProperties:
                      anyOf:
                        - { type: string }
                        - { type: integer, minimum: -9007199254740991, maximum: 9007199254740991 }
                        - { type: boolean }
      responses:
        "202": { $ref: "#/components/responses/Accepted" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/NoKey" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "413": { $ref: "#/components/responses/TooLarge" }
        5XX: { $ref: "#/components/responses/Failure" }

  /verify:
    post:
      operationId: verify
      summary: Compare the Delta table with the source, row by row
      requestBody:
        required: true
        content:
          application/json:
            example: { table: dbo.Customer }
            schema:
              type: object
              required: [table]
              additionalProperties: false
              properties:
                table: { $ref: "#/components/schemas/TableName" }
                repair: { type: boolean, default: false, description: Commit the rows that differ. }
      responses:
        "200": { $ref: "#/components/responses/Jobs" }
        "202": { $ref: "#/components/responses/Accepted" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/NoKey" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "413": { $ref: "#/components/responses/TooLarge" }
        5XX: { $ref: "#/components/responses/Failure" }

  /maintain:
    post:
      operationId: maintain
      summary: Compact, vacuum and sweep now
      requestBody: { $ref: "#/components/requestBodies/Table" }
      responses:
        "200": { $ref: "#/components/responses/Jobs" }
        "202": { $ref: "#/components/responses/Accepted" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/NoKey" }
        "404": { $ref: "#/components/responses/NotFound" }
        "413": { $ref: "#/components/responses/TooLarge" }
        5XX: { $ref: "#/components/responses/Failure" }

  /pause:
    post:
      operationId: pause
      summary: Stop syncing a table
      requestBody: { $ref: "#/components/requestBodies/Table" }
      responses:
        "200": { $ref: "#/components/responses/Done" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/NoKey" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "413": { $ref: "#/components/responses/TooLarge" }
        5XX: { $ref: "#/components/responses/Failure" }

  /resume:
    post:
      operationId: resume
      summary: Let a paused or stopped table sync again
      requestBody: { $ref: "#/components/requestBodies/Table" }
      responses:
        "200": { $ref: "#/components/responses/Done" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/NoKey" }
        "404": { $ref: "#/components/responses/NotFound" }
        "413": { $ref: "#/components/responses/TooLarge" }
        5XX: { $ref: "#/components/responses/Failure" }

  /jobs/{id}:
    get:
      operationId: job
      summary: How far accepted work has got
      parameters:
        - { name: id, in: path, required: true, schema: { type: string } }
      responses:
        "200":
          description: The job. Ask again until its `state` is `succeeded` or `failed`.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Job" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/NoKey" }
        "404": { $ref: "#/components/responses/NotFound" }
        5XX: { $ref: "#/components/responses/Failure" }

components:
  securitySchemes:
    keyInHeader: { type: apiKey, in: header, name: x-functions-key }
    keyInQuery: { type: apiKey, in: query, name: code }

  requestBodies:
    Table:
      required: true
      content:
        application/json:
          example: { table: dbo.Customer }
          schema:
            type: object
            required: [table]
            additionalProperties: false
            properties:
              table: { $ref: "#/components/schemas/TableName" }

  responses:
    Accepted:
      description: A queue worker will do it.
      headers:
        Location: { description: The job's `statusUrl`., schema: { type: string } }
        Retry-After: { description: Seconds to wait before asking., schema: { type: integer } }
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Job" }
    Jobs:
      description: For a pattern. Each table has a job of its own.
      content:
        application/json:
          schema:
            type: object
            required: [tables]
            additionalProperties: false
            properties:
              tables:
                type: array
                items:
                  oneOf:
                    - $ref: "#/components/schemas/Job"
                    - $ref: "#/components/schemas/Refused"
    Done:
      description: It is on record. Asking twice does no harm.
      content:
        application/json:
          schema:
            oneOf:
              - $ref: "#/components/schemas/PauseReport"
              - type: object
                description: For a pattern.
                required: [tables]
                additionalProperties: false
                properties:
                  tables:
                    type: array
                    items:
                      oneOf:
                        - $ref: "#/components/schemas/PauseReport"
                        - $ref: "#/components/schemas/Refused"
    NoKey:
      description: The Functions host refuses a missing or wrong key, with no body.
    BadRequest:
      description: The request is malformed, or names a version that the source does not have.
      content: { application/problem+json: { schema: { $ref: "#/components/schemas/Problem" } } }
    NotFound:
      description: There is no such table or job.
      content: { application/problem+json: { schema: { $ref: "#/components/schemas/Problem" } } }
    Conflict:
      description: The table is not loaded, not tracked, has no key, is paused or stopped, has to be reloaded, waits for approval, or is gone from the source.
      content: { application/problem+json: { schema: { $ref: "#/components/schemas/Problem" } } }
    TooLarge:
      description: The body has more than 16,384 bytes.
      content: { application/problem+json: { schema: { $ref: "#/components/schemas/Problem" } } }
    Failure:
      description: 503 when trying again may work, and 500 when someone has to act first.
      content: { application/problem+json: { schema: { $ref: "#/components/schemas/Problem" } } }

  schemas:
    TableName:
      type: string
      minLength: 1
      maxLength: 1024
      description: "`dbo.Customer`, or `SalesDB/dbo.Customer` where there are several sources. All but `/erase` take a pattern too, such as `dbo.*`."

    PauseReport:
      type: object
      required: [table, outcome, changed, message]
      additionalProperties: false
      properties:
        table: { type: string }
        outcome: { enum: [paused, resumed] }
        changed: { type: boolean, description: False when the table already was as asked. }
        message: { type: string, description: What happened. }

    RunPage:
      type: object
      required: [table, runs]
      additionalProperties: false
      properties:
        table: { type: string }
        runs: { type: array, items: { $ref: "#/components/schemas/Run" } }
        nextBefore: { type: integer, description: The `before` of the next page. Absent on the last. }

    Differences:
      type: object
      required: [table]
      additionalProperties: false
      properties:
        table: { type: string }
        verification: { $ref: "#/components/schemas/Verification" }

    Refused:
      type: object
      description: A table of a pattern for which the request failed. The others go ahead.
      required: [table, outcome, error]
      additionalProperties: false
      properties:
        table: { type: string }
        outcome: { const: failed }
        error: { $ref: "#/components/schemas/Error" }

    Problem:
      type: object
      description: RFC 9457.
      required: [type, title, status, detail, code, remedy]
      additionalProperties: false
      properties:
        type: { type: string }
        title: { type: string }
        status: { type: integer }
        detail: { type: string }
        code: { type: string, description: "Stable, such as `UNKNOWN_TABLE`." }
        remedy: { type: string }

    Error:
      type: object
      required: [code, message, remedy]
      additionalProperties: false
      properties:
        code: { type: string }
        message: { type: string }
        remedy: { type: string }

    TableStatus:
      type: object
      required: [table, state, notes]
      additionalProperties: false
      properties:
        table: { type: string }
        state: { enum: [current, loading, catching-up, postponed, paused, failed] }
        mode: { enum: [change-tracking, cdc, temporal, rowversion, trigger, timestamp, compare] }
        generation: { type: integer }
        watermark: { type: string }
        lagMs: { type: number, description: How old what readers see may be. }
        intervalMs: { type: number, description: How long its schedule lets it go without a sync. }
        overdueMs: { type: number, description: The lag beyond that. Judge the table by this. }
        nextSyncAt: { type: string, format: date-time, description: It is not due before then. }
        postponed: { $ref: "#/components/schemas/Postponed" }
        retentionLeftMs: { type: number, description: Until the source may clean up changes that the lake needs. }
        rows: { type: integer, description: "In the Delta table, when it was last current." }
        historyRows: { type: integer, description: "The versions in the history table, where one is kept." }
        load:
          type: object
          required: [rows, estimatedRows]
          additionalProperties: false
          properties:
            rows: { type: integer }
            estimatedRows: { type: number }
        reload:
          type: object
          description: Why the current generation began. Absent for the first.
          required: [reason, at]
          additionalProperties: false
          properties:
            reason: { type: string }
            detail: { type: string }
            at: { type: string, format: date-time }
        sinceProgressMs: { type: number, description: How long ago its load last moved on. }
        comparedAt:
          { type: string, format: date-time, description: When a verification last found it equal or repaired it. }
        verification: { $ref: "#/components/schemas/Verification" }
        attention:
          type: array
          description: Why someone should look at the table, besides an `error`. The most pressing comes first.
          items:
            type: object
            required: [reason, message, remedy]
            additionalProperties: false
            properties:
              reason: { enum: [differs, stalled, expiring, behind] }
              message: { type: string }
              remedy: { type: string }
        syncPoint:
          type: object
          description: The newest sync point, if the table's rows in the lake are those that it names.
          required: [at, sequence, version]
          additionalProperties: false
          properties:
            at: { type: string, format: date-time }
            sequence: { type: integer }
            version: { type: integer, description: Of the Delta table. }
        notInSyncPoint:
          type: object
          required: [reason, message]
          additionalProperties: false
          properties:
            reason:
              enum:
                [
                  other-mode,
                  no-snapshot-isolation,
                  no-key,
                  loading,
                  catching-up,
                  paused,
                  failed,
                  not-selected,
                  not-due,
                  postponed,
                ]
            message: { type: string }
        notify:
          type: object
          description: How `notify` stands with the events of the sync points of the table's mode.
          required: [pending]
          additionalProperties: false
          properties:
            pending: { type: integer, description: The sync points whose events have yet to be delivered. }
            deliveredAt: { type: string, format: date-time }
            error: { $ref: "#/components/schemas/Error" }
            missed:
              type: object
              description: The last time that sync points had expired before their events were sent.
              required: [syncPoints, at]
              additionalProperties: false
              properties:
                syncPoints: { type: integer }
                at: { type: string, format: date-time }
        notes: { type: array, items: { type: string } }
        waiting: { $ref: "#/components/schemas/Waiting" }
        error: { $ref: "#/components/schemas/Error" }

    Postponed:
      type: object
      description: Work that waits for the hours of `heavyWork`. Unless it is `verify`, the table takes no changes meanwhile.
      required: [work, until]
      additionalProperties: false
      properties:
        work: { enum: [load, reload, rewrite, verify] }
        reason: { type: string }
        detail: { type: string }
        until: { type: string, format: date-time }

    Verification:
      type: object
      description: The last one that finished. Only `/differences` gives its `samples`.
      required: [outcome, at, sequence, rows, missing, extra, different, pending, alteredFiles]
      additionalProperties: false
      properties:
        outcome: { enum: [equal, differs, repaired] }
        at: { type: string, format: date-time }
        sequence: { type: integer, description: The run whose rows were verified. }
        watermark: { type: string, description: "While the table has this one, the `pending` rows are still to come." }
        rows: { $ref: "#/components/schemas/VerifyResult/properties/rows" }
        missing: { $ref: "#/components/schemas/VerifyResult/properties/missing" }
        extra: { $ref: "#/components/schemas/VerifyResult/properties/extra" }
        different: { $ref: "#/components/schemas/VerifyResult/properties/different" }
        pending: { $ref: "#/components/schemas/VerifyResult/properties/pending" }
        alteredFiles: { $ref: "#/components/schemas/VerifyResult/properties/alteredFiles" }
        differsAsWhole: { $ref: "#/components/schemas/VerifyResult/properties/differsAsWhole" }
        history: { $ref: "#/components/schemas/VerifyResult/properties/history" }
        samples: { $ref: "#/components/schemas/VerifyResult/properties/samples" }

    Waiting:
      type: array
      description: What goes ahead only once it is approved.
      items:
        type: object
        required: [reason, message]
        additionalProperties: false
        properties:
          reason:
            enum:
              [
                new-column,
                hidden-elsewhere,
                computed-column,
                renamed,
                left-out,
                lost-filter,
                older-configuration,
                lake-name,
                absent-column,
                hash-key,
                other-database,
                other-source-name,
              ]
          column: { type: string }
          message: { type: string }

    TablePlan:
      type: object
      required: [table, action, gains, loses, waiting]
      additionalProperties: false
      properties:
        table: { type: string }
        action:
          description: The first thing that a sync would do.
          enum:
            [
              none,
              load,
              reload,
              change-columns,
              rewrite,
              move,
              pull,
              publish,
              rebuild,
              verify,
              maintain,
              wait,
              not-due,
              postponed,
              paused,
              fail,
            ]
        reason: { type: string, description: Why it would reload. }
        detail: { type: string }
        rows: { type: number, description: "To read from the source, by its own estimate." }
        nextSyncAt: { type: string, format: date-time }
        postponed: { $ref: "#/components/schemas/Postponed" }
        gains: { type: array, items: { type: string }, description: Columns. }
        loses: { type: array, items: { type: string } }
        waiting: { $ref: "#/components/schemas/Waiting" }
        error: { $ref: "#/components/schemas/Error" }

    Run:
      type: object
      description: One manifest. A small sync commits one, a load one for each key range, and an idle sync none.
      required: [sequence, kind, generation, committedAt, rows, bytes, durationMs, watermark]
      additionalProperties: false
      properties:
        sequence: { type: integer }
        kind:
          {
            enum:
              [
                begin,
                split,
                range,
                changes,
                schema,
                replay,
                repair,
                compared,
                erase,
                rewrite,
                rewritten,
                purged,
                move,
                pause,
                resume,
                halt,
              ],
          }
        generation: { type: integer }
        committedAt: { type: string, format: date-time }
        rows: { type: integer }
        bytes: { type: integer }
        durationMs: { type: number, description: Reading the source and writing the change file. }
        watermark: { type: string }
        reason: { type: string, description: On the run that began a reload. }
        detail: { type: string }

    Job:
      type: object
      required: [id, statusUrl, action, table, state, submittedAt]
      additionalProperties: false
      properties:
        id: { type: string }
        statusUrl: { type: string, description: A path on the same host. It needs a key too. }
        action: { enum: [sync, rebuild, verify, maintain, erase], description: A replay or a reload is a `sync`. }
        table: { type: string }
        state: { enum: [queued, running, succeeded, failed] }
        submittedAt: { type: string, format: date-time }
        endedAt: { type: string, format: date-time }
        result:
          description: From the job's latest turn, which lasts about a minute. A verification's counts are totals.
          anyOf:
            - $ref: "#/components/schemas/SyncResult"
            - $ref: "#/components/schemas/VerifyResult"
            - $ref: "#/components/schemas/MaintainResult"
            - $ref: "#/components/schemas/Receipt"
        error: { $ref: "#/components/schemas/Error" }

    Receipt:
      type: object
      description: Of an erasure. It holds no key and no value.
      required: [table, outcome, erasure, at, keys, keysInSource]
      additionalProperties: false
      properties:
        table: { type: string }
        outcome: { enum: [erased, unfinished] }
        erasure: { type: string, description: Its id. }
        at:
          {
            type: string,
            format: date-time,
            description: "By the source's clock. Every version that had ended by then goes.",
          }
        keys: { type: integer }
        keysInSource: { type: integer, description: "The keys that the source had a row for, which stays." }
        rowsErased: { type: integer, description: From the change files. }
        filesRewritten: { type: integer, description: Change files. }
        notFound:
          {
            type: array,
            items: { type: integer },
            description: "The keys that neither this erasure nor an earlier one found, by their places in the request, from 1.",
          }
        notSearched:
          { type: array, items: { type: integer }, description: The generations that lack a column of the key. }

    SyncResult:
      type: object
      required: [table, outcome, rows]
      additionalProperties: false
      properties:
        table: { type: string }
        outcome: { enum: [loaded, changed, idle, reloaded, rebuilt, failed] }
        rows: { type: integer }
        bytes: { type: integer }
        reason: { type: string, description: Why it was reloaded. }
        detail: { type: string }

    VerifyResult:
      type: object
      description: A verification that finds differences has succeeded. Its `outcome` is then `differs`.
      required: [table, outcome, isFinished]
      additionalProperties: false
      properties:
        table: { type: string }
        outcome: { enum: [equal, differs, repaired, unfinished, skipped] }
        isFinished: { type: boolean }
        at: { type: string, format: date-time, description: The time under which the lake keeps this result. }
        notKept: { const: true, description: The result could not be written to the lake. }
        notPublished: { const: true, description: The next sync publishes the repair. }
        rows: { type: integer }
        missing: { type: integer }
        extra: { type: integer }
        different: { type: integer }
        pending: { type: integer, description: Rows that have changed since the last sync. }
        alteredFiles: { type: integer }
        differsAsWhole:
          type: object
          description: Of a table with no key, whose rows are not counted by kind.
          properties: { lakeRows: { type: integer } }
        history:
          {
            enum: [equal, differs, behind],
            description: "The history table's current versions, against the current table.",
          }
        samples:
          type: object
          description: Up to ten keys each for `missing`, `extra` and `different`. Only the table's newest verification has them, until an erasure or a rewrite.
          additionalProperties:
            type: array
            items: { type: object, additionalProperties: { type: string } }

    MaintainResult:
      type: object
      required: [table, done]
      additionalProperties: false
      properties:
        table: { type: string }
        done: { type: boolean }
        filesCompacted: { type: integer }
        filesVacuumed: { type: integer }
        logFilesExpired: { type: integer }
        filesSwept: { type: integer }
        filesRetired: { type: integer }
