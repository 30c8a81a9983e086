-- Where each stack's root module lies in its repository, as its last allowed apply job said.
ALTER TABLE stacks
    ADD COLUMN root_folder text,
    -- An apply with an approved plan has said so, and not only one with nothing to do.
    ADD COLUMN root_is_reviewed boolean NOT NULL DEFAULT false;
