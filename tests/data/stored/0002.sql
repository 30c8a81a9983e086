INSERT INTO public.announced_pushes VALUES
	(1001, 2, '{"at": null, "by": {"id": 7, "login": "author", "is_bot": false}, "after": "b2", "before": "a1"}', '2027-01-02 17:00:00+00');
INSERT INTO public.unanswered VALUES
	(1001, 'who is in acme/missing', '2027-01-02 17:00:00+00', '2027-01-02 17:00:03+00', true, 'GitHub finds no such team.', false);
