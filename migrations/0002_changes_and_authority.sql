-- A check locks its stack's row, so the stack needs no version.
ALTER TABLE stacks DROP COLUMN version;
-- The last commit of the deploy branch at which a plan of the whole stack went ahead.
ALTER TABLE stacks RENAME COLUMN settled TO last_apply;
-- Unreviewed code up to this commit no longer counts. An empty plan doesn't move it past any.
ALTER TABLE stacks ADD COLUMN cleared_through text;
UPDATE stacks SET cleared_through = last_apply;

-- GitHub's time of the latest push, when the reconcile last looked.
ALTER TABLE repositories ADD COLUMN pushed_at timestamptz;

CREATE TABLE branches (
    repository_id bigint NOT NULL REFERENCES repositories,
    name text NOT NULL,
    -- For a stack that was never applied, the commits after this position count.
    followed_after bigint NOT NULL,
    PRIMARY KEY (repository_id, name)
);
INSERT INTO branches SELECT repository_id, branch, min(position) FROM commits GROUP BY 1, 2;

-- How each run of commits reached a deploy branch. Of a commit without a row, that is not known yet.
CREATE TABLE changes (
    repository_id bigint NOT NULL REFERENCES repositories,
    branch text NOT NULL,
    first_position bigint NOT NULL,
    last_position bigint NOT NULL,
    origin text NOT NULL CHECK (origin IN ('merge', 'push', 'skipped')),
    -- Of a merge. They are frozen before the row is written.
    pulls bigint[] NOT NULL,
    -- Of a push: the accounts, with null for one that GitHub doesn't name.
    pushers jsonb NOT NULL,
    -- Null if GitHub could not list them.
    files text[],
    -- The policy file as it stood before, and if that was invalid, the last valid one.
    policy text NOT NULL,
    valid_policy text,
    PRIMARY KEY (repository_id, branch, last_position)
);

-- Version 1 took a pusher's name from the commit, so none is known. Its judgement of the files stands.
INSERT INTO changes
SELECT repository_id, branch, position, position, 'push', '{}', '[null]',
    CASE WHEN NOT touches_source THEN '{}'::text[] END, coalesce(policy, '')
FROM commits WHERE direct;

INSERT INTO changes
SELECT c.repository_id, c.branch, c.position, c.position, 'merge', ARRAY[c.pull], '[]', NULL, coalesce(u.frozen_policy, '')
FROM commits c JOIN pulls u ON (u.repository_id, u.number) = (c.repository_id, c.pull)
WHERE NOT c.direct AND u.frozen_at IS NOT NULL;

-- A merged plan is found by its pull request's merge commit.
UPDATE pulls u SET merge_commit = (
    SELECT sha FROM commits WHERE repository_id = u.repository_id AND branch = u.base_branch AND pull = u.number
    ORDER BY position DESC LIMIT 1)
WHERE frozen_at IS NOT NULL AND merge_commit IS NULL;

ALTER TABLE commits
    DROP COLUMN pull, DROP COLUMN direct, DROP COLUMN touches_source, DROP COLUMN author, DROP COLUMN policy;

ALTER TABLE pulls
    -- Who wrote its head and who reviewed it.
    ADD COLUMN code_review jsonb,
    -- The pushes that led to its head. GitHub may forget them once the branch is deleted.
    ADD COLUMN pushes jsonb NOT NULL DEFAULT '[]',
    ADD COLUMN frozen_valid_policy text;
UPDATE pulls SET code_review = jsonb_build_object(
    'opener', jsonb_build_object('login', author, 'id', NULL, 'is_bot', author LIKE '%[bot]'),
    'other_authors', '[]'::jsonb, 'has_unknown_pusher', false, 'has_sole_pusher', sole_pusher,
    'has_request_for_changes', false, 'is_accepted', NOT unreviewed_source,
    'accepted_for', '[]'::jsonb, 'reviewers', '[]'::jsonb, 'last_pushes', '[]'::jsonb)
WHERE frozen_at IS NOT NULL;
ALTER TABLE pulls DROP COLUMN sole_pusher;
-- GitHub's updated_at, when the reconcile last looked. Emptied, so that open pull requests are assessed again.
ALTER TABLE pulls RENAME COLUMN assessed_update TO listed_update;
UPDATE pulls SET listed_update = NULL WHERE frozen_at IS NULL;

-- The pushes that webhooks told of. For a fork, nothing else says who pushed.
CREATE TABLE announced_pushes (
    github_id bigint NOT NULL,
    pull bigint NOT NULL,
    push jsonb NOT NULL,
    received_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX announced_pushes_by_pull ON announced_pushes (github_id, pull);

-- The pull request's base at the time of the review. Null for a review from before this migration.
ALTER TABLE reviews ADD COLUMN base text, ADD COLUMN base_branch text;

ALTER TABLE queue_entries
    -- Set when a webhook told of the entry.
    ADD COLUMN announced_at timestamptz,
    -- False until GitHub's list of refs has shown it.
    ADD COLUMN listed boolean NOT NULL DEFAULT true;

-- Pull requests with one head share its check run.
DELETE FROM check_runs a USING check_runs b
WHERE (a.repository_id, a.commit) = (b.repository_id, b.commit) AND (a.run_id, a.pull) < (b.run_id, b.pull);
ALTER TABLE check_runs DROP COLUMN pull, ADD PRIMARY KEY (repository_id, commit);
CREATE INDEX pulls_by_head ON pulls (repository_id, head);

-- The questions that GitHub has not answered, so that all who wait share the retries and the deadline.
CREATE TABLE unanswered (
    github_id bigint NOT NULL,
    question text NOT NULL,
    since timestamptz NOT NULL,
    asked_at timestamptz NOT NULL,
    -- False if GitHub answered, but doesn't know yet.
    failed boolean NOT NULL,
    cause text NOT NULL,
    -- Something has happened since it was asked.
    hurried boolean NOT NULL,
    PRIMARY KEY (github_id, question)
);

-- The upload that its approval was given to.
ALTER TABLE plans ADD COLUMN carried_from uuid;
UPDATE plans p SET carried_from = (
    SELECT o.id FROM plans o JOIN approvals a ON a.subject = o.id AND a.kind = 'admin'
    WHERE (o.stack_id, o.pull, o.commit) = (p.stack_id, p.pull, p.commit) AND o.id < p.id ORDER BY o.id DESC LIMIT 1)
WHERE id IN (SELECT subject FROM approvals WHERE approver = '(admin)' AND kind = 'carried');
-- An apply of one copy used up the approval of all.
UPDATE plans p SET spent_at = used.spent_at, allowed_commit = coalesce(p.allowed_commit, used.allowed_commit)
FROM plans used
WHERE used.spent_at IS NOT NULL AND used.allowed_commit IS NOT NULL AND p.spent_at IS NULL
    AND coalesce(used.carried_from, used.id) = coalesce(p.carried_from, p.id);

ALTER TABLE approvals
    ADD COLUMN approver_id bigint,
    -- For a denial: the policy's teams that the approver was in.
    ADD COLUMN teams text[] NOT NULL DEFAULT '{}';
UPDATE approvals a SET kind = 'emergency' FROM audit
WHERE audit.action = 'check.approved_in_emergency' AND audit.subject = a.subject AND audit.actor = 'user:' || a.approver;

ALTER TABLE checks ADD COLUMN authority jsonb;
ALTER TABLE audit ADD COLUMN authority jsonb;
-- An approved denial that allows nothing any more.
ALTER TABLE checks RENAME COLUMN spent TO ended;
UPDATE checks c SET ended = true WHERE approved_at IS NOT NULL AND EXISTS (
    SELECT FROM checks later WHERE (later.stack_id, later.commit) = (c.stack_id, c.commit)
        AND (later.approved_at > c.approved_at OR later.outcome = 'applied' AND later.asked_at > c.approved_at));
-- Version 1 did not record all of a denial's authors. Running the job again makes a denial that writers can approve.
UPDATE checks SET quorum = jsonb_build_object('writers', NULL, 'emergency_approvers', quorum -> 'emergency_approvers')
WHERE quorum IS NOT NULL;

ALTER TABLE sessions ADD COLUMN user_id bigint;

ALTER TABLE deliveries RENAME COLUMN cue TO payload;
