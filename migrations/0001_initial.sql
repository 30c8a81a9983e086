-- Ids of type uuid are version 7, so their order is the order in time.

-- The secret that all data keys derive from, encrypted under the master key.
CREATE TABLE keyring (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    wrapped bytea NOT NULL
);

-- The credentials of an App that the set-up page created, encrypted.
CREATE TABLE github_app (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    sealed bytea NOT NULL
);

CREATE TABLE repositories (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL,
    github_id bigint UNIQUE,
    installation bigint,
    default_branch text NOT NULL DEFAULT '',
    -- The policy file at the default branch's tip, and the last one there that was valid.
    policy text NOT NULL DEFAULT '',
    valid_policy text NOT NULL DEFAULT ''
);
CREATE UNIQUE INDEX repositories_by_name ON repositories (lower(name));

CREATE TABLE stacks (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    repository_id bigint NOT NULL REFERENCES repositories,
    name text NOT NULL,
    -- Rises with whatever could change a verdict. A check is recorded only if it has not moved.
    version bigint NOT NULL DEFAULT 0,
    last_allowed text,
    -- The last allowed commit up to which every commit's origin was known.
    settled text,
    -- An allowed commit that left the branch. The stack is stopped unless it has come back.
    removed text,
    UNIQUE (repository_id, name)
) WITH (fillfactor = 70);

CREATE TABLE allowed_commits (
    stack_id bigint NOT NULL,
    commit text NOT NULL,
    PRIMARY KEY (stack_id, commit)
);

-- The line of commits that a deploy branch has pointed to, oldest first.
CREATE TABLE commits (
    repository_id bigint NOT NULL REFERENCES repositories,
    branch text NOT NULL,
    position bigint NOT NULL,
    sha text NOT NULL,
    parent text,
    is_merge boolean NOT NULL,
    pushed_at timestamptz NOT NULL,
    pull bigint,
    -- The rest describes a direct push.
    direct boolean NOT NULL DEFAULT false,
    touches_source boolean NOT NULL DEFAULT false,
    author text,
    policy text,
    PRIMARY KEY (repository_id, branch, position),
    UNIQUE (repository_id, branch, sha)
);
CREATE INDEX commits_by_pull ON commits (repository_id, branch, pull, position) WHERE pull IS NOT NULL;

CREATE TABLE pulls (
    repository_id bigint NOT NULL REFERENCES repositories,
    number bigint NOT NULL,
    title text NOT NULL,
    author text NOT NULL,
    open boolean NOT NULL,
    head text NOT NULL,
    base_branch text NOT NULL,
    merged_at timestamptz,
    -- When GitHub was asked for the above, so that a slow answer can't overwrite a newer one.
    read_at timestamptz NOT NULL,
    -- The latest assessment: when it began, and the head and GitHub's updated_at that it saw.
    assessed_at timestamptz,
    assessed_head text,
    assessed_update timestamptz,
    changes_policy boolean NOT NULL DEFAULT false,
    policy_problem text,
    sole_pusher boolean NOT NULL DEFAULT false,
    merge_commit text,
    -- It changed Terraform source, and nobody approved it.
    unreviewed_source boolean NOT NULL DEFAULT false,
    frozen_at timestamptz,
    frozen_policy text,
    expected_commit text,
    expected_stacks text[] NOT NULL DEFAULT '{}',
    comment_id bigint,
    comment_digest text,
    PRIMARY KEY (repository_id, number)
);
CREATE INDEX pulls_by_merge_commit ON pulls (repository_id, merge_commit) WHERE merge_commit IS NOT NULL;

-- The commit that each review was first seen on. GitHub may move it later.
CREATE TABLE reviews (
    id bigint PRIMARY KEY,
    commit text NOT NULL,
    from_webhook boolean NOT NULL
);

CREATE TABLE check_runs (
    repository_id bigint NOT NULL REFERENCES repositories,
    pull bigint NOT NULL,
    commit text NOT NULL,
    run_id bigint NOT NULL,
    digest text NOT NULL,
    PRIMARY KEY (repository_id, pull, commit)
);

CREATE TABLE queue_entries (
    repository_id bigint NOT NULL REFERENCES repositories,
    commit text NOT NULL,
    pull bigint NOT NULL,
    PRIMARY KEY (repository_id, commit)
);

CREATE TABLE plans (
    id uuid PRIMARY KEY,
    repository_id bigint NOT NULL REFERENCES repositories,
    stack_id bigint NOT NULL REFERENCES stacks,
    pull bigint NOT NULL,
    commit text NOT NULL,
    base text,
    base_branch text,
    -- The newest commit of the deploy branch that base contains.
    anchor text,
    fingerprint text NOT NULL,
    -- Of the whole upload, to recognise a retry.
    digest bytea NOT NULL,
    summary jsonb NOT NULL,
    empty boolean NOT NULL,
    blind boolean NOT NULL,
    -- Uploaded after the merge.
    late boolean NOT NULL,
    exports bytea NOT NULL,
    uploaded_by text NOT NULL,
    uploaded_at timestamptz NOT NULL DEFAULT now(),
    -- By GitHub's clock.
    published_at timestamptz,
    approved boolean NOT NULL DEFAULT false,
    notes text[] NOT NULL DEFAULT '{}',
    -- It was the current plan when its pull request was merged into the stack's deploy branch.
    merged boolean NOT NULL DEFAULT false,
    allowed_commit text,
    last_check uuid,
    last_verdict text,
    spent_at timestamptz
) WITH (fillfactor = 85);
CREATE INDEX plans_by_repository ON plans (repository_id, id);
CREATE INDEX plans_by_stack ON plans (stack_id, id);
CREATE INDEX plans_by_pull ON plans (pull, repository_id, stack_id, id);
CREATE INDEX plans_by_commit ON plans (commit, stack_id, id);
CREATE INDEX plans_by_verdict ON plans (last_verdict, id) WHERE last_verdict <> 'match';
CREATE INDEX plans_unspent ON plans (stack_id) WHERE merged AND spent_at IS NULL;
CREATE INDEX plans_spent ON plans (stack_id, spent_at) WHERE spent_at IS NOT NULL;

-- The plan of an upload or of a denied check: concealed, compressed and encrypted.
CREATE TABLE contents (
    id uuid PRIMARY KEY,
    sealed bytea NOT NULL
);
ALTER TABLE contents ALTER sealed SET STORAGE EXTERNAL;

-- Checks and audit entries have no foreign keys: each would lock a shared row on the busiest path.
CREATE TABLE checks (
    id uuid PRIMARY KEY,
    repository_id bigint NOT NULL,
    stack_id bigint NOT NULL,
    commit text NOT NULL,
    pull bigint,
    verdict text NOT NULL,
    allowed boolean NOT NULL,
    enforced boolean NOT NULL,
    report bytea NOT NULL,
    plans uuid[] NOT NULL,
    -- The approved denial that this check answered to.
    approved_check uuid,
    asked_by text NOT NULL,
    asked_at timestamptz NOT NULL DEFAULT now(),
    outcome text,
    -- The rest describes a denial: a digest to recognise a retry, and who may approve it.
    digest bytea,
    quorum jsonb,
    approved_at timestamptz,
    spent boolean NOT NULL DEFAULT false
);
CREATE INDEX checks_by_repository ON checks (repository_id, id);
CREATE INDEX checks_by_stack ON checks (stack_id, id);
CREATE INDEX checks_by_pull ON checks (pull, id) WHERE pull IS NOT NULL;
CREATE INDEX checks_by_commit ON checks (commit, id);
CREATE INDEX checks_by_verdict ON checks (verdict, id) WHERE verdict <> 'match';
CREATE INDEX checks_by_digest ON checks (digest) WHERE digest IS NOT NULL;
CREATE INDEX checks_approved ON checks (stack_id, commit) WHERE approved_at IS NOT NULL;

CREATE TABLE denial_causes (
    day date NOT NULL,
    stack_id bigint NOT NULL REFERENCES stacks,
    address text NOT NULL,
    path text NOT NULL,
    denials bigint NOT NULL,
    PRIMARY KEY (day, stack_id, address, path)
);

CREATE TABLE approvals (
    -- A plan or a check.
    subject uuid NOT NULL,
    approver text NOT NULL,
    kind text NOT NULL,
    reason text,
    at timestamptz NOT NULL,
    PRIMARY KEY (subject, approver)
);

-- Each `/planparity approve` comment that has been handled, and why it was refused, if it was.
CREATE TABLE commands (
    repository_id bigint NOT NULL REFERENCES repositories,
    pull bigint NOT NULL,
    comment_id bigint NOT NULL,
    refusal text,
    PRIMARY KEY (repository_id, pull, comment_id)
);

CREATE TABLE audit (
    id uuid PRIMARY KEY,
    at timestamptz NOT NULL DEFAULT now(),
    actor text NOT NULL,
    action text NOT NULL,
    repository_id bigint,
    stack_id bigint,
    pull bigint,
    commit text,
    verdict text,
    subject uuid,
    detail text
);
CREATE INDEX audit_by_repository ON audit (repository_id, id);
CREATE INDEX audit_by_stack ON audit (stack_id, id);
CREATE INDEX audit_by_pull ON audit (pull, id) WHERE pull IS NOT NULL;
CREATE INDEX audit_by_commit ON audit (commit, id);
CREATE INDEX audit_by_verdict ON audit (verdict, id) WHERE verdict <> 'match';

CREATE FUNCTION refuse_audit_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'the audit log is append-only';
END
$$;
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_audit_change();

CREATE TABLE deliveries (
    guid text PRIMARY KEY,
    event text NOT NULL,
    -- The fields of the payload that the service reads.
    cue jsonb NOT NULL,
    received_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE jobs (
    key text PRIMARY KEY,
    job jsonb NOT NULL,
    -- Rises with each request, so that one made during a run is not lost.
    generation bigint NOT NULL DEFAULT 0,
    first_asked_at timestamptz NOT NULL DEFAULT now(),
    run_at timestamptz NOT NULL,
    lease uuid,
    leased_until timestamptz,
    attempts integer NOT NULL DEFAULT 0,
    last_error text
) WITH (fillfactor = 50);

CREATE TABLE tokens (
    id uuid PRIMARY KEY,
    name text NOT NULL,
    hash bytea NOT NULL UNIQUE,
    scopes text[] NOT NULL,
    repositories text[] NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz NOT NULL,
    revoked_at timestamptz
);

CREATE TABLE sessions (
    hash bytea PRIMARY KEY,
    -- Null for the admin.
    login text,
    github_repositories bigint[] NOT NULL,
    expires_at timestamptz NOT NULL
);
