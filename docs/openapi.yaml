openapi: 3.1.0
info:
  title: Pleat's API for researchers
  version: "1"
  description: >
    Adds, steers and watches a lab's projects, and takes their results out. It cannot sign or publish a core, or
    make a token. A member of a request has the name and the meaning of the pleat-server option, with underscores
    for its dashes. A request that is refused changes nothing. Every answer with the status 200 has its SHA-256 as
    its ETag, and every GET takes a Range.
servers: [{url: /api/v1}]
security: [{token: []}]

paths:
  /status:
    get:
      summary: Every project with its counts of units
      parameters: [$ref: "#/components/parameters/format"]
      responses:
        "200":
          description: The projects
          content:
            text/plain: {}
            application/json:
              schema:
                type: object
                properties: {projects: {type: array, items: {$ref: "#/components/schemas/Project"}}}
        default: {$ref: "#/components/responses/Refusal"}

  /projects:
    post:
      summary: Check and try runs, and add them as a new project
      description: The answer comes once every run has been tried, which can take minutes.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [$ref: "#/components/schemas/NewRuns", $ref: "#/components/schemas/Terms"]
              required: [id]
              properties:
                id: {type: integer, minimum: 1}
                suggested: {type: boolean, description: "Take the credit, timeout and deadline from the trial"}
      responses:
        "200": {$ref: "#/components/responses/Project"}
        default: {$ref: "#/components/responses/Refusal"}

  /projects/{project}:
    parameters: [$ref: "#/components/parameters/project"]
    get:
      summary: One project
      responses:
        "200": {$ref: "#/components/responses/Project"}
        default: {$ref: "#/components/responses/Refusal"}
    patch:
      summary: Edit, extend, pause, resume or retire a project
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [$ref: "#/components/schemas/Terms"]
              properties:
                state: {enum: [active, paused, retired]}
                clones: {type: integer, description: Every run that has fewer is raised to this}
                gens: {type: integer, description: Every clone that has fewer is raised to this}
      responses:
        "200": {$ref: "#/components/responses/Project"}
        default: {$ref: "#/components/responses/Refusal"}

  /projects/{project}/runs:
    parameters: [$ref: "#/components/parameters/project"]
    get:
      summary: The runs, with their lineage and their clones' progress
      parameters:
        - {name: run, in: query, schema: {type: string}, description: "Numbers, ranges and names, as in 0-3,7,apo"}
        - {name: clone, in: query, schema: {type: string}, description: Numbers and ranges}
        - $ref: "#/components/parameters/format"
      responses:
        "200": {$ref: "#/components/responses/Runs"}
        default: {$ref: "#/components/responses/Refusal"}
    post:
      summary: Add runs, from files or from places in other runs
      description: If the answer is lost, list the runs before you repeat it, or they may be added twice.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/NewRuns"}}}
      responses:
        "200": {$ref: "#/components/responses/Runs"}
        default: {$ref: "#/components/responses/Refusal"}
    patch:
      summary: Stop, resume, prioritise or extend runs or clones
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                run: {$ref: "#/components/schemas/List"}
                clone: {$ref: "#/components/schemas/List"}
                stopped: {type: boolean}
                priority: {type: integer}
                clones: {type: integer, description: The new total}
                gens: {type: integer, description: The new total}
      responses:
        "200":
          description: How many clones were chosen
          content:
            application/json:
              schema:
                type: object
                properties: {clones: {type: integer}, messages: {$ref: "#/components/schemas/Messages"}}
        default: {$ref: "#/components/responses/Refusal"}

  /projects/{project}/retry:
    parameters: [$ref: "#/components/parameters/project"]
    post:
      summary: Queue the failed units again
      responses:
        "200":
          description: How many they were
          content:
            application/json:
              schema:
                type: object
                properties: {units: {type: integer}, messages: {$ref: "#/components/schemas/Messages"}}
        default: {$ref: "#/components/responses/Refusal"}

  /projects/{project}/failures:
    parameters: [$ref: "#/components/parameters/project"]
    get:
      summary: The latest failures
      parameters:
        - {name: last, in: query, schema: {type: integer, default: 100}}
        - $ref: "#/components/parameters/format"
      responses:
        "200":
          description: The latest first
          content:
            text/plain: {}
            application/json:
              schema:
                type: object
                properties: {failures: {type: array, items: {$ref: "#/components/schemas/Failure"}}}
        default: {$ref: "#/components/responses/Refusal"}

  /projects/{project}/logs:
    parameters: [$ref: "#/components/parameters/project"]
    get:
      summary: The logs of the latest failure, or of all of one unit's
      parameters:
        - {name: run, in: query, schema: {type: integer}}
        - {name: clone, in: query, schema: {type: integer}}
        - {name: gen, in: query, schema: {type: integer}}
      responses:
        "200": {description: The logs, content: {text/plain: {}}}
        default: {$ref: "#/components/responses/Refusal"}

  /projects/{project}/runs/{run}/inputs/{name}:
    parameters:
      - $ref: "#/components/parameters/project"
      - $ref: "#/components/parameters/run"
      - name: name
        in: path
        required: true
        schema: {enum: [core.xml, system.xml, integrator.xml, state.xml, topology.pdb, topology.cif]}
    get:
      summary: One of a run's inputs, uncompressed
      responses:
        "200": {$ref: "#/components/responses/File"}
        default: {$ref: "#/components/responses/Refusal"}

  /projects/{project}/runs/{run}/clones/{clone}:
    parameters:
      - $ref: "#/components/parameters/project"
      - $ref: "#/components/parameters/run"
      - $ref: "#/components/parameters/clone"
    get:
      summary: A clone's results, with who made them
      responses:
        "200":
          description: The clone's history
          content: {application/json: {schema: {$ref: "#/components/schemas/History"}}}
        default: {$ref: "#/components/responses/Refusal"}

  /projects/{project}/runs/{run}/clones/{clone}/gens/{gen}:
    parameters: &generation
      - $ref: "#/components/parameters/project"
      - $ref: "#/components/parameters/run"
      - $ref: "#/components/parameters/clone"
      - {name: gen, in: path, required: true, schema: {type: integer}}
      - name: result
        in: query
        schema: {type: string}
        description: The result that you expect. If it has been invalidated since, the answer is 409
    get:
      summary: Whether the store still has a finished generation's files
      responses:
        "200":
          description: Its result
          content:
            application/json:
              schema: {type: object, properties: {result: {type: string}, stored: {type: boolean}}}
        default: {$ref: "#/components/responses/Refusal"}

  /projects/{project}/runs/{run}/clones/{clone}/gens/{gen}/files:
    parameters: *generation
    get:
      summary: The names and sizes of a finished generation's files
      responses:
        "200":
          description: The files
          content:
            application/json:
              schema:
                type: object
                properties:
                  files:
                    type: array
                    items: {type: object, properties: {name: {type: string}, size: {type: integer}}}
        default: {$ref: "#/components/responses/Refusal"}

  /projects/{project}/runs/{run}/clones/{clone}/gens/{gen}/file:
    parameters: *generation
    get:
      summary: One of those files, such as energies.csv or checkpointState.xml.bz2
      parameters: [{name: name, in: query, required: true, schema: {type: string}}]
      responses:
        "200": {$ref: "#/components/responses/File"}
        default: {$ref: "#/components/responses/Refusal"}

  /projects/{project}/runs/{run}/clones/{clone}/gens/{gen}/frames:
    parameters: *generation
    get:
      summary: A generation's frames as export writes them. Joined end to end, they are the clone's trajectory
      parameters:
        - $ref: "#/components/parameters/atoms"
        - $ref: "#/components/parameters/track"
        - {name: whole, in: query, schema: {type: boolean}, description: Make molecules whole and centre them}
      responses:
        "200": {$ref: "#/components/responses/File"}
        default: {$ref: "#/components/responses/Refusal"}

  /projects/{project}/runs/{run}/clones/{clone}/gens/{gen}/topology:
    parameters: *generation
    get:
      summary: The run's topology, with the atoms of those frames
      parameters: [$ref: "#/components/parameters/atoms", $ref: "#/components/parameters/track"]
      responses:
        "200": {description: In the format that it was given in, content: {chemical/x-pdb: {}, chemical/x-mmcif: {}}}
        default: {$ref: "#/components/responses/Refusal"}

  /hosts:
    get:
      summary: Every host that has asked for work
      parameters: [$ref: "#/components/parameters/format"]
      responses:
        "200":
          description: The hosts
          content:
            text/plain: {}
            application/json:
              schema:
                type: object
                properties: {hosts: {type: array, items: {$ref: "#/components/schemas/Host"}}}
        default: {$ref: "#/components/responses/Refusal"}

  /hosts/{host}:
    parameters: [$ref: "#/components/parameters/host"]
    patch:
      summary: Ban a host, or let it in again
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [banned], properties: {banned: {type: boolean}}}
      responses:
        "200":
          description: The host, and how many of its units were put back
          content:
            application/json:
              schema:
                type: object
                properties:
                  id: {type: string}
                  banned: {type: boolean}
                  released: {type: integer}
                  messages: {$ref: "#/components/schemas/Messages"}
        default: {$ref: "#/components/responses/Refusal"}

  /hosts/{host}/release:
    parameters: [$ref: "#/components/parameters/host"]
    post:
      summary: Put back the units that a host holds, or those of one project, run or clone
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties: {project: {type: integer}, run: {type: integer}, clone: {type: integer}}
      responses:
        "200":
          description: The host, and how many of its units were released
          content:
            application/json:
              schema:
                type: object
                properties:
                  id: {type: string}
                  released: {type: integer}
                  messages: {$ref: "#/components/schemas/Messages"}
        default: {$ref: "#/components/responses/Refusal"}

  /hosts/{host}/invalidate:
    parameters: [$ref: "#/components/parameters/host"]
    post:
      summary: Take back a host's results and all that was built on them
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                project: {type: integer}
                since: {type: string, examples: ["2027-01-31", "2027-01-31T12:00:00Z"]}
                dry_run: {type: boolean}
      responses:
        "200":
          description: What was taken back, or would be
          content:
            application/json:
              schema:
                type: object
                properties:
                  results: {type: integer, description: The host's own}
                  credit: {type: integer}
                  later_results: {type: integer, description: Other hosts' that were built on them}
                  clones: {type: integer, description: Those that go back}
                  runs: {type: integer, description: Those that are withdrawn}
                  messages: {$ref: "#/components/schemas/Messages"}
        default: {$ref: "#/components/responses/Refusal"}

  /uploads:
    post:
      summary: Ask which pieces the server lacks. It keeps the others for two more days
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties: {pieces: {type: array, items: {$ref: "#/components/schemas/Hash"}}}
      responses:
        "200":
          description: Those to upload
          content:
            application/json:
              schema:
                type: object
                properties:
                  missing: {type: array, items: {$ref: "#/components/schemas/Hash"}}
                  messages: {$ref: "#/components/schemas/Messages"}
        default: {$ref: "#/components/responses/Refusal"}

  /uploads/{hash}:
    parameters: [{name: hash, in: path, required: true, schema: {$ref: "#/components/schemas/Hash"}}]
    put:
      summary: Upload a piece of up to 16 MiB
      requestBody: {required: true, content: {application/octet-stream: {}}}
      responses:
        "200":
          description: It is stored
          content:
            application/json:
              schema: {type: object, properties: {messages: {$ref: "#/components/schemas/Messages"}}}
        default: {$ref: "#/components/responses/Refusal"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: From pleat-server add-token. A read-only one may only GET}

  parameters:
    project: {name: project, in: path, required: true, schema: {type: integer}}
    run: {name: run, in: path, required: true, schema: {type: integer}}
    clone: {name: clone, in: path, required: true, schema: {type: integer}}
    host: {name: host, in: path, required: true, schema: {type: string}, description: At least 8 digits of its id}
    format: {name: format, in: query, schema: {enum: [json, text]}, description: The text is for people}
    atoms: {name: atoms, in: query, schema: {type: string}, description: "solute, or atoms as in 0-99,150"}
    track: {name: track, in: query, schema: {enum: [xtc, trr]}, description: By default XTC if the run has it}

  responses:
    Refusal:
      description: >
        400 for a request that is wrong in itself, 401 without a good token, 403 without TLS or for a change with a
        read-only token, 404 for what does not exist, 405 for another method, 409 for what does not fit the lab's
        state, 410 for a stored file that is damaged or lost, 413 past a limit, 422 for inputs that are unsound,
        429 for too many requests without a token, and 503 for a fault of the server.
      content:
        application/json:
          schema:
            type: object
            properties:
              error:
                type: object
                required: [message]
                properties: {message: {type: string}, reason: {type: string}, remedy: {type: string}}
    File: {description: Its bytes, content: {application/octet-stream: {}}}
    Project:
      description: The project
      content: {application/json: {schema: {$ref: "#/components/schemas/Project"}}}
    Runs:
      description: The runs
      content:
        text/plain: {}
        application/json:
          schema:
            type: object
            properties:
              runs: {type: array, items: {$ref: "#/components/schemas/Run"}}
              messages: {$ref: "#/components/schemas/Messages"}

  schemas:
    Hash: {type: string, pattern: "^[0-9a-f]{64}$", description: The SHA-256 of a piece}
    Messages: {type: array, items: {type: string}, description: "What the command would print, warnings included"}
    List:
      description: Numbers, ranges such as "0-3" and, for runs, names. Without it, all are chosen
      type: [integer, string, array]
      items: {type: [integer, string]}

    NewRuns:
      type: object
      required: [inputs]
      properties:
        inputs:
          $ref: "#/components/schemas/Hash"
          description: >
            A piece that lists the folder INPUTS, with a line of JSON for each file, as in
            {"path": "inputs/apo/system.xml", "pieces": ["HASH", "HASH"]}. A line without pieces is a folder.
            The runs are numbered in the order of the list.
        clones: {type: integer}
        gens: {type: integer}
        priority: {type: integer}
        temperature: {type: number, description: In kelvin}
        keep_velocities: {type: boolean}
        saved_values: {enum: [keep, drop]}
        trial_steps: {type: integer, default: 200, description: 0 for no trial}
        trial_platform: {enum: [CUDA, HIP, OpenCL, CPU, Reference]}

    Terms:
      type: object
      properties:
        title: {type: string}
        description: {type: string}
        cause: {type: string}
        timeout: {type: integer, description: In seconds}
        deadline: {type: integer, description: In seconds}
        credit: {type: integer}
        max_failures: {type: integer}
        weight: {type: integer}
        spot_checks: {type: integer, description: In percent}
        platforms: {type: array, items: {enum: [CUDA, HIP, OpenCL, CPU]}}
        precision: {enum: [single, mixed, double]}
        min_memory: {type: integer, description: In MiB}
        min_gpu_memory: {type: integer, description: In MiB}
        beta: {type: boolean}
        share_gpu: {type: boolean}
        key: {type: integer, writeOnly: true}

    Project:
      allOf: [$ref: "#/components/schemas/Terms"]
      properties:
        id: {type: integer}
        identity: {type: string, description: "Tells apart projects of one number, in the answer to a GET of it"}
        state: {enum: [active, paused, retired]}
        runs: {type: integer}
        clones: {type: integer, description: What a new run gets}
        gens: {type: integer, description: What a new run gets}
        has_key: {type: boolean}
        stored_bytes: {type: integer}
        stored_bytes_last_day: {type: integer}
        waiting: {type: integer}
        running: {type: integer}
        done: {type: integer}
        failed: {type: integer}
        stopped: {type: integer}
        planned: {type: integer, description: The generations of all clones together}
        invalidated: {type: integer, description: The results that have been taken back}
        messages: {$ref: "#/components/schemas/Messages"}

    Run:
      type: object
      properties:
        project: {type: integer}
        run: {type: integer}
        name: {type: string}
        metadata: {description: "Whatever its metadata.json held, or null"}
        parent:
          type: [object, "null"]
          properties:
            project: {type: integer}
            run: {type: integer}
            clone: {type: integer}
            gen: {type: integer}
            frame: {type: [integer, "null"]}
            result: {type: string}
        atoms: {type: integer}
        clone_count: {type: integer}
        withdrawn: {type: boolean}
        clones:
          type: array
          items:
            type: object
            properties:
              clone: {type: integer}
              state: {enum: [waiting, running, stopped, failed, finished]}
              done: {type: integer, description: Its finished generations}
              gens: {type: integer}
              priority: {type: integer}
              stopped: {type: boolean}
              latest: {type: string, description: "Its latest result, or empty"}

    Provenance:
      type: object
      description: But for the time, the host and the credit, these are the client's claims
      properties:
        result: {type: string}
        finished: {type: string, format: date-time}
        host: {type: string}
        user: {type: string}
        team: {type: integer}
        credit: {type: integer}
        core: {type: string}
        platform: {type: string}
        device: {type: string}
        precision: {type: string}
        ns_per_day: {type: number}

    History:
      type: object
      properties:
        gens: {type: integer}
        results:
          type: array
          items: {allOf: [$ref: "#/components/schemas/Provenance"], properties: {gen: {type: integer}}}
        pending: {enum: [waiting, running, failed, null], description: The state of the next generation}
        legs:
          type: array
          description: Each host's share of the generations that were handed back
          items:
            allOf: [$ref: "#/components/schemas/Provenance"]
            properties: {after: {type: string, description: The leg before it}, last_step: {type: integer}}
        invalidated: {type: array, items: {type: string}}

    Host:
      type: object
      properties:
        id: {type: string}
        user: {type: string}
        state: {enum: [active, resting, banned]}
        results: {type: integer}
        credit: {type: integer}
        failures: {type: integer}
        dumps: {type: integer}
        checks_passed: {type: integer}
        disputed: {type: integer}
        name: {type: string, description: Its machine-name}
        version: {type: string}
        devices: {type: array, items: {type: string}}
        address: {type: string}
        last_contact: {type: [string, "null"], format: date-time}
        held:
          type: array
          items:
            type: object
            properties:
              project: {type: integer}
              run: {type: integer}
              clone: {type: integer}
              gen: {type: integer}
              since: {type: string, format: date-time}
              spot_check: {type: boolean}

    Failure:
      type: object
      properties:
        time: {type: string, format: date-time}
        run: {type: integer}
        clone: {type: integer}
        gen: {type: integer}
        host: {type: string}
        user: {type: string}
        reason: {type: string}
